// One step of native unwinding. Every read of the stack goes through a window of memory known to be readable.
#pragma once

#include "arch/arch.h"
#include "stack/cfi.h"
#include "stack/memory.h"

struct ht_stack_window {
    uintptr_t low, high;
};

// The seam: whoever unwinds defines this. It moves the window over the word at `address`, or returns false.
bool ht_stack_window_move(struct ht_stack_window *window, uintptr_t address);

__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t ht_stack_word(uintptr_t address) {
    return ht_peek(uintptr_t, address); // NOLINT(clang-analyzer-*): no window holds the first page.
}

HT_INLINE bool ht_stack_read(struct ht_stack_window *window, uintptr_t address, uintptr_t *word) {
    if (ht_unlikely(address < window->low || address > window->high - sizeof *word) &&
        !ht_stack_window_move(window, address))
        return false;
    *word = ht_stack_word(address);
    return true;
}

static inline bool ht_unwind_signal_frame(struct ht_registers *registers, struct ht_stack_window *window) {
    uintptr_t context = registers->sp, *link = ht_link_of(registers);
    if ((link && !ht_stack_read(window, context + HT_SIGNAL_FRAME_LINK, link)) ||
        !ht_stack_read(window, context + HT_SIGNAL_FRAME_PC, &registers->pc) ||
        !ht_stack_read(window, context + HT_SIGNAL_FRAME_SP, &registers->sp) ||
        !ht_stack_read(window, context + HT_SIGNAL_FRAME_FP, &registers->fp))
        return false;
    registers->pc++; // Callers look up pc - 1, as suits a return address, and this one is exact.
    return true;
}

// Ends a step. Returns false at the end of the stack.
HT_INLINE bool ht_return_to(struct ht_registers *registers, uintptr_t return_word, uintptr_t cfa) {
    uintptr_t *link = ht_link_of(registers);
    if (link)
        *link = 0;
    registers->pc = ht_return_address(return_word);
    registers->sp = cfa;
    return registers->pc != 0;
}

// Replaces `registers` with the caller's. Returns false at the end of the stack.
HT_INLINE bool ht_unwind_step(struct ht_registers *registers, union ht_rule rule, struct ht_stack_window *window) {
    const uintptr_t word = sizeof(uintptr_t), *link = ht_link_of(registers);
    uintptr_t cfa, return_word;
    if (ht_likely(rule.kind == HT_RULE_FROM_SP || rule.kind == HT_RULE_FROM_FP)) {
        cfa = (rule.kind == HT_RULE_FROM_SP ? registers->sp : registers->fp) + rule.cfa_words * word;
        if (rule.fp_words && !ht_stack_read(window, ht_rule_fp_slot(rule, cfa), &registers->fp))
            return false;
    } else if (rule.kind == HT_RULE_REALIGNED) {
        if (!ht_stack_read(window, registers->fp - rule.cfa_words * word, &cfa) ||
            !ht_stack_read(window, registers->fp, &registers->fp))
            return false;
    } else if (rule.kind == HT_RULE_LEAF) {
        return link && *link && ht_return_to(registers, *link, registers->sp + rule.cfa_words * word);
    } else {
        return rule.kind == HT_RULE_SIGNAL && ht_unwind_signal_frame(registers, window);
    }
    return cfa > registers->sp && ht_stack_read(window, ht_rule_return_slot(rule, cfa), &return_word) &&
           ht_return_to(registers, return_word, cfa);
}
