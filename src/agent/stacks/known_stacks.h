// The native stacks that a thread which allocates much has had lately, each with the words that identify it. Checking
// the words takes a few cycles a frame, where unwinding has to wait for one load after another.
#pragma once

#include "base/hash.h"
#include "stack/unwind.h"

// A word of the stack that unwinding relied on, and the value that it had.
struct ht_stack_check {
    uintptr_t address, value;
};

enum { HT_KNOWN_SET_BITS = 9, HT_KNOWN_WAYS = 4, HT_KNOWN_CHECKS = 16384 };

struct ht_known_stack {
    uintptr_t sp, pc;
    uint64_t hash;
    uint16_t first_check, check_count;
    uint32_t fp_above_sp; // Plus 1; or 0 if the frame pointer does not matter.
};

struct ht_known_stacks {
    struct ht_known_stack sets[1 << HT_KNOWN_SET_BITS][HT_KNOWN_WAYS];
    struct ht_stack_check checks[HT_KNOWN_CHECKS]; // Each stack's are root first.
    size_t check_count;
};

HT_INLINE uintptr_t ht_check_mismatch(const struct ht_stack_check *check) {
    return ht_stack_word(check->address) ^ check->value;
}

// From the innermost, where stacks differ most. `count` is a multiple of 4, and not 0.
HT_INLINE bool ht_checks_pass(const struct ht_stack_check *first, size_t count) {
    const struct ht_stack_check *end = first + count;
    while (!(ht_check_mismatch(end - 1) | ht_check_mismatch(end - 2) | ht_check_mismatch(end - 3) |
             ht_check_mismatch(end - 4))) {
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
            ht_checks_pass(known->checks + stack->first_check, stack->check_count))
            return stack;
    return NULL;
}

static inline void ht_known_stacks_clear(struct ht_known_stacks *known) {
    if (known->check_count)
        memset(known->sets, 0, sizeof known->sets);
    known->check_count = 0;
}

static inline void ht_known_stacks_add(struct ht_known_stacks *known, struct ht_registers registers, bool fp_matters,
                                       const struct ht_stack_check *checks, size_t count, uint64_t hash) {
    if (!count || count > HT_KNOWN_CHECKS / 16 || (fp_matters && registers.fp - registers.sp >= UINT32_MAX))
        return;
    size_t padded = ht_round_up(count, 4);
    if (known->check_count + padded > HT_KNOWN_CHECKS)
        ht_known_stacks_clear(known);
    struct ht_known_stack *set = ht_known_set(known, registers);
    memmove(set + 1, set, (HT_KNOWN_WAYS - 1) * sizeof *set);
    *set = (struct ht_known_stack){registers.sp,
                                   registers.pc,
                                   hash,
                                   (uint16_t)known->check_count,
                                   (uint16_t)padded,
                                   fp_matters ? (uint32_t)(registers.fp - registers.sp + 1) : 0};
    for (; padded > count; padded--)
        known->checks[known->check_count++] = *checks;
    memcpy(known->checks + known->check_count, checks, count * sizeof *checks);
    known->check_count += count;
}
