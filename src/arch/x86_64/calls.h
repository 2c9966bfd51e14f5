// Recognises the few instructions that help to find a frame whose frame pointer is not known.
#pragma once

#include <string.h>
#include <sys/syscall.h>

#include "base/compiler.h"

enum {
    HT_INSTRUCTION_ALIGNMENT = 1,
    HT_SHORTEST_CALL = 2,
    HT_LONGEST_CALL = 7,
    HT_PROLOGUE_BYTES = 128,
    HT_PLT_JUMP_BYTES = 11,
    HT_MOST_PUSHED_BYTES = 6 * 8, // Registers that are saved after the frame pointer, and padding.
};

// Where to unwind from, for a thread that sleeps in this system call and goes on at `pc`. Meanwhile glibc's vfork has
// its return address off the stack, in the register of the first argument.
static inline uintptr_t ht_blocked_pc(long number, const uint64_t *arguments, uintptr_t pc) {
    return number == SYS_vfork ? arguments[0] : pc;
}

enum ht_call_kind { HT_NO_CALL, HT_DIRECT_CALL, HT_INDIRECT_CALL };

// `code` is what comes before a return address. A direct call leads `*distance` bytes on from that address.
static inline enum ht_call_kind ht_call_before(const uint8_t code[HT_LONGEST_CALL], int32_t *distance) {
    enum { CALL_RELATIVE = 0xe8, GROUP = 0xff, CALL_IN_GROUP = 2, HAS_INDEX = 4, FROM_PC = 5, IN_REGISTER = 3 };
    memcpy(distance, code + HT_LONGEST_CALL - sizeof *distance, sizeof *distance);
    if (code[HT_LONGEST_CALL - 1 - sizeof *distance] == CALL_RELATIVE)
        return HT_DIRECT_CALL;
    for (int at = 0; at + 2 <= HT_LONGEST_CALL; at++) {
        int mode = code[at + 1] >> 6, operation = code[at + 1] >> 3 & 7, place = code[at + 1] & 7;
        int displacement = mode == 1 ? 1 : 4 * (mode == 2 || (!mode && place == FROM_PC));
        int length = 2 + (mode != IN_REGISTER && place == HAS_INDEX) + displacement;
        // An index without a base has four more bytes.
        bool fits = at + length == HT_LONGEST_CALL || (!at && !mode && place == HAS_INDEX);
        if (code[at] == GROUP && operation == CALL_IN_GROUP && fits)
            return HT_INDIRECT_CALL;
    }
    return HT_NO_CALL;
}

// The slot beside the code from which the call before `end` takes its target, or NULL if it is another kind of call.
static inline const uint8_t *ht_slot_of_call(const uint8_t *end) {
    int32_t distance;
    memcpy(&distance, end - sizeof distance, sizeof distance);
    return memcmp(end - sizeof distance - 2, "\xff\x15", 2) == 0 ? end + distance : NULL;
}

enum { HT_LONGEST_CONSTANT_STORE = 15 };

// Whether the code before `end` loads a word that is fixed in or beside the code, and stores it at `offset` from a
// register. `*constant` then points at the word.
static inline bool ht_stores_constant(const uint8_t *end, uint8_t offset, const uint8_t **constant) {
    enum { WIDE = 0x48, STORE = 0x89, LOAD = 0x8b, LOAD_IMMEDIATE = 0xb8, NO_INDEX = 0x24, FROM_PC = 5 };
    const uint8_t *store = end - (end[-2] == NO_INDEX ? 5 : 4);
    if (end[-1] != offset || (store[0] & 0xf8) != WIDE || store[1] != STORE || store[2] >> 6 != 1)
        return false;
    int32_t distance;
    memcpy(&distance, store - sizeof distance, sizeof distance);
    bool is_immediate = (store[-10] & 0xf8) == WIDE && (store[-9] & 0xf8) == LOAD_IMMEDIATE;
    *constant = is_immediate ? store - sizeof(uint64_t) : store + distance;
    return is_immediate || ((store[-7] & 0xf8) == WIDE && store[-6] == LOAD && (store[-5] & 0xc7) == FROM_PC);
}

static inline size_t ht_plt_prefix_bytes(const uint8_t code[HT_PLT_JUMP_BYTES]) {
    size_t bytes = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; // endbr64
    return bytes + (code[bytes] == 0xf2);                            // bnd
}

// Whether code that starts so jumps through a slot, as an entry of a PLT does.
static inline bool ht_is_plt_jump(const uint8_t code[HT_PLT_JUMP_BYTES]) {
    return memcmp(code + ht_plt_prefix_bytes(code), "\xff\x25", 2) == 0;
}

// The slot of such code that starts at `address`.
static inline uintptr_t ht_plt_slot(const uint8_t code[HT_PLT_JUMP_BYTES], uintptr_t address) {
    int32_t distance;
    size_t operand = ht_plt_prefix_bytes(code) + 2;
    memcpy(&distance, code + operand, sizeof distance);
    return address + operand + sizeof distance + (uintptr_t)(intptr_t)distance;
}

// The room that a function takes for its variables after it has set its frame pointer; 0 if that is not seen.
static inline uint32_t ht_prologue_room(const uint8_t code[HT_PROLOGUE_BYTES]) {
    enum { LONGEST_SUBTRACTION = 7, WITHIN = 48 };
    const uint8_t *next = memmem(code, HT_PROLOGUE_BYTES - WITHIN - LONGEST_SUBTRACTION, "\x48\x89\xe5", 3);
    for (size_t i = 0; next && i < WITHIN; i++) {
        int32_t room = next[i + 3] < 0x80 ? next[i + 3] : 0;
        if (memcmp(next + i, "\x48\x83\xec", 3) == 0)
            return (uint32_t)room;
        memcpy(&room, next + i + 3, sizeof room);
        if (memcmp(next + i, "\x48\x81\xec", 3) == 0 && room > 0)
            return (uint32_t)room;
    }
    return 0;
}

// Whether these bytes before a return address are those of a `_start` that has no tables.
enum { HT_ENTRY_POINT_BYTES = 1 };

static inline bool ht_is_entry_point(__attribute__((unused)) const uint8_t code[HT_ENTRY_POINT_BYTES]) {
    return false;
}
