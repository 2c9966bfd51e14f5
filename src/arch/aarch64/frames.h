// The names are explained in x86_64/frames.h.
//
// A call leaves its return address in the link register, x30. A function that makes calls saves that directly above the
// caller's x29, and may sign it first. GCC puts the pair near the bottom of the frame, and clang near the top.
#pragma once

#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "arch/rules.h"
#include "base/compiler.h"

enum { HT_DWARF_FRAME_POINTER = 29, HT_DWARF_STACK_POINTER = 31, HT_DWARF_RETURN_ADDRESS = 30 };
enum { HT_DWARF_LINK_REGISTER = 30, HT_DWARF_BASE_POINTER = 19 };

enum {
    HT_SIGNAL_FRAME_CONTEXT = sizeof(siginfo_t),
    HT_SIGNAL_FRAME_PC = HT_SIGNAL_FRAME_CONTEXT + offsetof(ucontext_t, uc_mcontext.pc),
    HT_SIGNAL_FRAME_SP = HT_SIGNAL_FRAME_CONTEXT + offsetof(ucontext_t, uc_mcontext.sp),
    HT_SIGNAL_FRAME_FP = HT_SIGNAL_FRAME_CONTEXT + offsetof(ucontext_t, uc_mcontext.regs[29]),
    HT_SIGNAL_FRAME_LINK = HT_SIGNAL_FRAME_CONTEXT + offsetof(ucontext_t, uc_mcontext.regs[30]),
    HT_SIGNAL_CONTEXT_BYTES = offsetof(ucontext_t, uc_mcontext.pstate)
};

static inline size_t ht_signal_frame_register(unsigned number) {
    return number <= HT_DWARF_LINK_REGISTER
               ? HT_SIGNAL_FRAME_CONTEXT + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t)
               : 0;
}

#define HT_DEFINE_SIGNAL_RETURN(name)                                                                                  \
    HT_HIDDEN void name(void);                                                                                         \
    __asm__(".pushsection .text\n .balign 4\n nop\n .globl " #name "\n .hidden " #name "\n" #name                      \
            ": mov x8, #139\n svc #0\n .popsection")

// The PLT has no tables. Nor has the vDSO's trampoline, which libc uses, since Linux 5.8.
enum { HT_SIGNAL_RETURN_BYTES = 8, HT_STUBS_HAVE_TABLES = false };

static inline bool ht_is_signal_return(const uint8_t *code) {
    return memcmp(code, (const uint32_t[]){0xd2801168, 0xd4000001}, HT_SIGNAL_RETURN_BYTES) == 0;
}

struct ht_unstarted_handler {
    uintptr_t start;
    size_t bytes;
    const uint8_t *const *return_place;
    const ucontext_t *context;
};

// The kernel passes the signal's number, and points x29 at a pair of its own, just above the frame.
static inline bool ht_find_unstarted_handler(const ucontext_t *context, struct ht_unstarted_handler *handler) {
    enum { MOST_FRAME_BYTES = 256 << 10 };
    const mcontext_t *registers = &context->uc_mcontext;
    size_t bytes = registers->regs[29] + 2 * sizeof(uint64_t) - registers->sp;
    *handler = (struct ht_unstarted_handler){registers->sp, bytes, (const uint8_t *const *)&registers->regs[30],
                                             (const ucontext_t *)(registers->sp + HT_SIGNAL_FRAME_CONTEXT)};
    return registers->regs[0] - 1 < NSIG && bytes > sizeof *context && bytes < MOST_FRAME_BYTES &&
           (registers->sp | bytes) % 16 == 0;
}

// That pair is a copy of the interrupted code's x29 and x30.
static inline bool ht_is_signal_frame(const struct ht_unstarted_handler *handler) {
    const uint64_t *pair = (const uint64_t *)(handler->start + handler->bytes) - 2;
    return memcmp(pair, &handler->context->uc_mcontext.regs[29], 2 * sizeof *pair) == 0;
}

enum { HT_RED_ZONE_BYTES = 0 };

struct ht_registers {
    uintptr_t pc, sp, fp;
    uintptr_t link; // 0 unless the code was interrupted.
};

#ifdef __clang__
#define HT_CALLERS_STACK_POINTER() __builtin_sponentry()
#else
#define HT_CALLERS_STACK_POINTER() __builtin_dwarf_cfa()
#endif

// The hook's frame pointer does not say where its frame ends.
#define HT_CALLER()                                                                                                    \
    ((const void *)&(const struct ht_registers){(uintptr_t)__builtin_return_address(0),                                \
                                                (uintptr_t)HT_CALLERS_STACK_POINTER(),                                 \
                                                *(const uintptr_t *)__builtin_frame_address(0)})

HT_INLINE struct ht_registers ht_registers_of_caller(const void *frame) {
    return *(const struct ht_registers *)frame;
}

HT_INLINE uintptr_t *ht_link_of(struct ht_registers *registers) {
    return &registers->link;
}

// xpaclri, which does nothing on a processor without pointer authentication.
HT_INLINE uintptr_t ht_return_address(uintptr_t word) {
    register uintptr_t link __asm__("x30") = word;
    __asm__("hint #7" : "+r"(link));
    return link;
}

union ht_rule {
    struct {
        uint32_t kind : 3;
        uint32_t fp_words : 3;     // The caller's fp is saved this far below the return address; 0 if it is not saved.
        uint32_t is_near_top : 1;  // The return address is `return_words` below the CFA,
        uint32_t return_words : 8; // or else that far above the register that the CFA is found from.
        uint32_t cfa_words : 17;
    };
    uint32_t bits;
};

// A JIT's frame begins with the pair, so that it ends just above.
#define HT_RULE_FRAME_POINTER                                                                                          \
    ((union ht_rule){.kind = HT_RULE_FROM_FP, .fp_words = 1, .is_near_top = true, .return_words = 1, .cfa_words = 2})

#define HT_FRAMELESS_RULES                                                                                             \
    {                                                                                                                  \
        {                                                                                                              \
            .kind = HT_RULE_LEAF                                                                                       \
        }                                                                                                              \
    }

HT_INLINE bool ht_may_be_frameless(__attribute__((unused)) const struct ht_registers *registers) {
    return true;
}

static inline union ht_rule ht_rule_near(uint64_t cfa_words, uint64_t return_words, uint64_t fp_words) {
    bool is_near_top = return_words <= 0xff;
    return (union ht_rule){.fp_words = (fp_words ? fp_words - return_words : 0) & 7,
                           .is_near_top = is_near_top,
                           .return_words = (is_near_top ? return_words : cfa_words - return_words) & 0xff,
                           .cfa_words = cfa_words & 0x1ffff};
}

HT_INLINE uintptr_t ht_rule_return_slot(union ht_rule rule, uintptr_t cfa) {
    uintptr_t words = rule.is_near_top ? rule.return_words : (uintptr_t)rule.cfa_words - rule.return_words;
    return cfa - words * sizeof cfa;
}

HT_INLINE uintptr_t ht_rule_fp_slot(union ht_rule rule, uintptr_t cfa) {
    return ht_rule_return_slot(rule, cfa) - rule.fp_words * sizeof cfa;
}
