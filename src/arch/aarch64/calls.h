// The names are explained in x86_64/calls.h.
#pragma once

#include <string.h>

#include "base/compiler.h"

enum {
    HT_INSTRUCTION_ALIGNMENT = 4,
    HT_SHORTEST_CALL = 4,
    HT_LONGEST_CALL = 4,
    HT_PROLOGUE_BYTES = 4,
    HT_PLT_JUMP_BYTES = 12,
    HT_MOST_PUSHED_BYTES = 0,
};

static inline uintptr_t ht_blocked_pc(__attribute__((unused)) long number,
                                      __attribute__((unused)) const uint64_t *arguments, uintptr_t pc) {
    return pc;
}

static inline uint32_t ht_instruction_at(const uint8_t *code) {
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

enum ht_call_kind { HT_NO_CALL, HT_DIRECT_CALL, HT_INDIRECT_CALL };

static inline enum ht_call_kind ht_call_before(const uint8_t code[HT_LONGEST_CALL], int32_t *distance) {
    uint32_t instruction = ht_instruction_at(code);
    *distance = ((int32_t)(instruction << 6) >> 4) - HT_LONGEST_CALL;
    if (instruction >> 26 == 0x25) // bl
        return HT_DIRECT_CALL;
    return (instruction & 0xfefff000) == 0xd63f0000 ? HT_INDIRECT_CALL : HT_NO_CALL; // blr, with authentication or not
}

// A call through a slot, and the store of a constant, each take several instructions, which the compiler moves apart.
// Neither is recognised, so a trace of Python's JIT never keeps its line.

static inline const uint8_t *ht_slot_of_call(__attribute__((unused)) const uint8_t *end) {
    return NULL;
}

enum { HT_LONGEST_CONSTANT_STORE = 4 };

static inline bool ht_stores_constant(__attribute__((unused)) const uint8_t *end,
                                      __attribute__((unused)) uint8_t offset, const uint8_t **constant) {
    *constant = NULL;
    return false;
}

static inline size_t ht_plt_prefix_bytes(const uint8_t code[HT_PLT_JUMP_BYTES]) {
    return ht_instruction_at(code) == 0xd503245f ? 4 : 0; // bti c
}

// An entry is "adrp x16; ldr x17, [x16, ...]".
static inline bool ht_is_plt_jump(const uint8_t code[HT_PLT_JUMP_BYTES]) {
    code += ht_plt_prefix_bytes(code);
    return (ht_instruction_at(code) & 0x9f00001f) == 0x90000010 &&
           (ht_instruction_at(code + 4) & 0xffc003ff) == 0xf9400211;
}

static inline uintptr_t ht_plt_slot(const uint8_t code[HT_PLT_JUMP_BYTES], uintptr_t address) {
    size_t prefix = ht_plt_prefix_bytes(code);
    uint32_t adrp = ht_instruction_at(code + prefix), ldr = ht_instruction_at(code + prefix + 4);
    intptr_t pages = (intptr_t)((int32_t)(adrp << 8) >> 13) * 4 + (adrp >> 29 & 3);
    return ((((address + prefix) >> 12) + (uintptr_t)pages) << 12) + (ldr >> 10 & 0xfff) * sizeof address;
}

// The variables of a frame may lie on either side of its frame pointer.
static inline uint32_t ht_prologue_room(__attribute__((unused)) const uint8_t code[HT_PROLOGUE_BYTES]) {
    return 0;
}

// An older glibc's clears x29 and x30, and then points x29 at the program's arguments.
enum { HT_ENTRY_POINT_BYTES = 64 };

static inline bool ht_is_entry_point(const uint8_t code[HT_ENTRY_POINT_BYTES]) {
    static const uint32_t start[] = {0xd280001d, 0xd280001e, 0x910003fd};
    return memmem(code, HT_ENTRY_POINT_BYTES, start, sizeof start);
}
