// A frame's variables may hold return addresses that earlier calls left behind. So the search starts past the room that
// the prologue takes, and prefers an address whose call leads to this very function.
#include "recorder/waits/frame_pointer.h"

#include "arch/calls.h"
#include "recorder/remote/memory.h"

enum { FARTHEST_BYTES = 256 << 10 };

enum caller { NO_CALLER, OF_ANOTHER_FUNCTION, OF_ANY_FUNCTION, OF_THIS_FUNCTION };

// A call of another function may yet be the right one, since that function may have ended with a jump.
static enum caller caller_at(struct ht_remote_code *code, uintptr_t return_address, uintptr_t function) {
    uint8_t call[HT_LONGEST_CALL], callee[HT_PLT_JUMP_BYTES];
    int32_t distance;
    const struct ht_remote_module *module = ht_remote_code_module(code, return_address - 1);
    if (!module || !ht_remote_read(HT_OPEN_THREAD, return_address - sizeof call, call, sizeof call))
        return NO_CALLER;
    enum ht_call_kind kind = ht_call_before(call, &distance);
    uintptr_t target = return_address + (uintptr_t)(intptr_t)distance;
    if (kind == HT_INDIRECT_CALL)
        return OF_ANY_FUNCTION;
    if (kind == HT_NO_CALL) // A signal handler returns to code that never called it.
        return ht_cfi_rule(module->eh_frame_hdr, return_address - 1).kind == HT_RULE_SIGNAL ? OF_ANY_FUNCTION
                                                                                            : NO_CALLER;
    if (target == function)
        return OF_THIS_FUNCTION;
    return ht_remote_read(HT_OPEN_THREAD, target, callee, sizeof callee) && ht_is_plt_jump(callee)
               ? OF_ANY_FUNCTION
               : OF_ANOTHER_FUNCTION;
}

// Returns whether the answer is a sure one.
static bool search(struct ht_remote_code *code, uintptr_t start, uintptr_t function, uintptr_t *found) {
    *found = 0;
    uintptr_t words[2]; // The caller's frame pointer, and the return address.
    for (uintptr_t at = ht_round_up(start, sizeof words);
         at - start < FARTHEST_BYTES && ht_remote_read(HT_OPEN_THREAD, at, words, sizeof words); at += sizeof words) {
        enum caller caller = caller_at(code, words[1], function);
        bool is_sure = caller == OF_THIS_FUNCTION || (caller == OF_ANY_FUNCTION && at - start <= HT_MOST_PUSHED_BYTES);
        if (is_sure || (caller && !*found))
            *found = at;
        if (is_sure)
            return true;
    }
    return false;
}

uintptr_t ht_find_frame_pointer(struct ht_remote_code *code, struct ht_registers registers) {
    const struct ht_remote_module *module = ht_remote_code_module(code, registers.pc - 1);
    uintptr_t function = module ? ht_cfi_function_start(module->eh_frame_hdr, registers.pc - 1) : 0, found;
    uint8_t prologue[HT_PROLOGUE_BYTES] = {0};
    uintptr_t start = registers.sp - (function ? 0 : sizeof(uintptr_t));
    if (function &&
        ht_remote_read(HT_OPEN_THREAD, function, prologue, ht_min(registers.pc - function, sizeof prologue)))
        start += ht_prologue_room(prologue);
    // The caller may be in a library that is newer than the list.
    if (!search(code, start, function, &found) && ht_remote_code_refresh(code))
        search(code, start, function, &found);
    return found;
}
