// Rust calls C directly here. So an allocator's first instruction becomes a branch to a detour, which jumps to the
// hook. The hook calls the detour's other half, which does what that instruction did and goes on in the allocator.
#pragma once

#include "base/compiler.h"

enum { HT_NEEDS_DETOURS = true, HT_DETOUR_REACH = 128 << 20 };

struct ht_detour {
    uint32_t way_in[2], way_on[4];
    uint64_t hook, constant;
};

// Returns 0 if the target is out of reach.
static inline uint32_t ht_branch(const void *from, uintptr_t to) {
    uintptr_t distance = to - (uintptr_t)from;
    return distance + HT_DETOUR_REACH < 2 * (uintptr_t)HT_DETOUR_REACH
               ? 0x14000000 | (uint32_t)(distance >> 2 & 0x3ffffff)
               : 0;
}

static inline uint32_t ht_load_literal(const void *from, uint32_t number, const uint64_t *word) {
    return 0x58000000 | (uint32_t)(((uintptr_t)word - (uintptr_t)from) / 4 << 5) | number;
}

static inline uintptr_t ht_signed_field(uint32_t instruction, unsigned lowest, unsigned bits) {
    return (uintptr_t)((int64_t)((uint64_t)instruction << (64 - lowest - bits)) >> (64 - bits));
}

// Writes what stands for the first instruction of `function`. Returns false for the rare ones that cannot be moved.
static inline bool ht_move_instruction(struct ht_detour *detour, uintptr_t function) {
    uint32_t first = *(const uint32_t *)function, *code = detour->way_on;
    bool tests_bit = (first & 0x7e000000) == 0x36000000, tests_zero = (first & 0x7e000000) == 0x34000000;
    code[0] = first;
    code[1] = code[2] = ht_branch(&code[1], function + sizeof first);
    if ((first & 0x1f000000) == 0x10000000) { // adr and adrp
        uintptr_t offset = ht_signed_field(first, 5, 19) * 4 + (first >> 29 & 3);
        detour->constant = first >> 31 ? (function & ~(uintptr_t)0xfff) + (offset << 12) : function + offset;
        code[0] = ht_load_literal(&code[0], first & 31, &detour->constant);
    } else if (first >> 26 == 0x05) { // b
        code[0] = ht_branch(&code[0], function + ht_signed_field(first, 0, 26) * 4);
    } else if (tests_bit || tests_zero) {
        unsigned bits = tests_bit ? 14 : 19;
        code[0] = (first & ~(((1U << bits) - 1) << 5)) | 2 << 5;
        code[2] = ht_branch(&code[2], function + ht_signed_field(first, 5, bits) * 4);
    } else if (first >> 26 == 0x25 || first >> 24 == 0x54 || (first & 0x3b000000) == 0x18000000) {
        return false; // bl, a branch on flags that no caller sets, or the load of a literal
    }
    return code[0] && code[1] && code[2];
}

// Fills in the detour, and returns the branch to put at the start of the function; or 0 if that cannot be done.
static inline uint32_t ht_detour_write(struct ht_detour *detour, uintptr_t function, uintptr_t hook) {
    enum { SCRATCH_REGISTER = 16 };
    detour->hook = hook;
    detour->way_in[0] = ht_load_literal(detour->way_in, SCRATCH_REGISTER, &detour->hook);
    detour->way_in[1] = 0xd61f0000 | SCRATCH_REGISTER << 5; // br
    return ht_move_instruction(detour, function) ? ht_branch((const void *)function, (uintptr_t)detour->way_in) : 0;
}
