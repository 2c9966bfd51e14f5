// The kinds of rule by which a frame leads to its caller's. The CFA is the caller's stack pointer at the call.
#pragma once

enum ht_rule_kind {
    HT_RULE_OUTERMOST, // No caller.
    HT_RULE_FROM_SP,   // CFA = sp + cfa_words
    HT_RULE_FROM_FP,   // CFA = fp + cfa_words
    HT_RULE_REALIGNED, // CFA = *(fp - cfa_words), and the caller's fp is *fp: GCC's realigned frames on x86-64.
    HT_RULE_LEAF,      // CFA = sp + cfa_words, and the return address is still in the link register.
    HT_RULE_SIGNAL,    // sp points at the kernel's frame, which has the interrupted code's registers.
    HT_RULE_UNUSUAL,   // None of these. ht_cfi_state may say more.
};

enum { HT_NO_REGISTER = 0xff };
