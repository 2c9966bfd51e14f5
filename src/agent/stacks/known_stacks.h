// The native stacks that a busy thread has had lately, each with the words that prove it. Checking those takes a few
// cycles a frame, where unwinding has to wait for one load after another.
#pragma once

#include "base/hash.h"
#include "stack/unwind.h"

// A word of the stack that unwinding relied on.
struct ht_stack_proof {
    uintptr_t address, value;
};

enum { HT_KNOWN_SET_BITS = 9, HT_KNOWN_WAYS = 4, HT_KNOWN_PROOFS = 16384 };

struct ht_known_stack {
    uintptr_t sp, pc;
    uint64_t hash;
    uint16_t first_proof, proof_count;
    uint32_t fp_above_sp; // Plus 1; or 0 if the frame pointer does not matter.
};

struct ht_known_stacks {
    struct ht_known_stack sets[1 << HT_KNOWN_SET_BITS][HT_KNOWN_WAYS];
    struct ht_stack_proof proofs[HT_KNOWN_PROOFS]; // Each stack's are root first.
    size_t proof_count;
};

HT_INLINE uintptr_t ht_proof_doubt(const struct ht_stack_proof *proof) {
    return ht_stack_word(proof->address) ^ proof->value;
}

// From the innermost, where stacks differ most. `count` is a multiple of 4, and not 0.
HT_INLINE bool ht_proofs_hold(const struct ht_stack_proof *first, size_t count) {
    const struct ht_stack_proof *end = first + count;
    while (!(ht_proof_doubt(end - 1) | ht_proof_doubt(end - 2) | ht_proof_doubt(end - 3) | ht_proof_doubt(end - 4))) {
        end -= 4;
        if (end == first)
            return true;
    }
    return false;
}

HT_INLINE struct ht_known_stack *ht_known_set(struct ht_known_stacks *known, struct ht_registers registers) {
    return known->sets[ht_hash_word(registers.pc + (registers.sp << 16)) >> (64 - HT_KNOWN_SET_BITS)];
}

// The registers are on the stack of the thread whose stacks these are. Returns NULL if it does not know this one.
HT_INLINE const struct ht_known_stack *ht_known_stacks_find(struct ht_known_stacks *known,
                                                            struct ht_registers registers) {
    const struct ht_known_stack *set = ht_known_set(known, registers);
    for (const struct ht_known_stack *stack = set; stack < set + HT_KNOWN_WAYS; stack++)
        if (stack->sp == registers.sp && stack->pc == registers.pc &&
            (!stack->fp_above_sp || registers.fp - registers.sp + 1 == stack->fp_above_sp) &&
            ht_proofs_hold(known->proofs + stack->first_proof, stack->proof_count))
            return stack;
    return NULL;
}

static inline void ht_known_stacks_clear(struct ht_known_stacks *known) {
    if (known->proof_count)
        memset(known->sets, 0, sizeof known->sets);
    known->proof_count = 0;
}

static inline void ht_known_stacks_add(struct ht_known_stacks *known, struct ht_registers registers, bool fp_matters,
                                       const struct ht_stack_proof *proofs, size_t count, uint64_t hash) {
    if (!count || count > HT_KNOWN_PROOFS / 16 || (fp_matters && registers.fp - registers.sp >= UINT32_MAX))
        return;
    size_t padded = ht_round_up(count, 4);
    if (known->proof_count + padded > HT_KNOWN_PROOFS)
        ht_known_stacks_clear(known);
    struct ht_known_stack *set = ht_known_set(known, registers);
    memmove(set + 1, set, (HT_KNOWN_WAYS - 1) * sizeof *set);
    *set = (struct ht_known_stack){registers.sp,
                                   registers.pc,
                                   hash,
                                   (uint16_t)known->proof_count,
                                   (uint16_t)padded,
                                   fp_matters ? (uint32_t)(registers.fp - registers.sp + 1) : 0};
    for (; padded > count; padded--)
        known->proofs[known->proof_count++] = *proofs;
    memcpy(known->proofs + known->proof_count, proofs, count * sizeof *proofs);
    known->proof_count += count;
}
