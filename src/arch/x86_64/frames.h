#pragma once

#include <string.h>
#include <ucontext.h>

#include "arch/rules.h"
#include "base/compiler.h"

// DWARF's numbers for the registers that the unwinder follows.
enum { HT_DWARF_FRAME_POINTER = 6, HT_DWARF_STACK_POINTER = 7, HT_DWARF_RETURN_ADDRESS = 16 };

// Where a function finds its return address unless its tables say otherwise.
enum { HT_DWARF_LINK_REGISTER = HT_NO_REGISTER };

// Saved across calls too, and the base of the frame in which the loader binds a function lazily.
enum { HT_DWARF_BASE_POINTER = 3 };

// Where a signal frame keeps them, from the stack pointer of the signal trampoline.
enum {
    HT_SIGNAL_FRAME_PC = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
    HT_SIGNAL_FRAME_SP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]),
    HT_SIGNAL_FRAME_FP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]),
    HT_SIGNAL_FRAME_LINK = 0,
    HT_SIGNAL_FRAME_CONTEXT = 0,
    HT_SIGNAL_CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask) // Up to the end of the general registers.
};

// Where a signal frame keeps any general register, by its DWARF number; 0 for another.
static inline size_t ht_signal_frame_register(unsigned number) {
    static const uint8_t places[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                                     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return number < HT_COUNT(places) ? offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t) : 0;
}

// The trampoline that a handler returns to. Unwinders know it by its instructions, if the byte before it has no tables.
#define HT_DEFINE_SIGNAL_RETURN(name)                                                                                  \
    HT_HIDDEN void name(void);                                                                                         \
    __asm__(".pushsection .text\n nop\n .globl " #name "\n .hidden " #name "\n" #name                                  \
            ": movq $15, %rax\n syscall\n .popsection")

// The stubs are the PLT, the trampoline of signals and `_start`.
enum { HT_SIGNAL_RETURN_BYTES = 9, HT_STUBS_HAVE_TABLES = true };

static inline bool ht_is_signal_return(const uint8_t *code) {
    return memcmp(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", HT_SIGNAL_RETURN_BYTES) == 0;
}

// A signal frame whose handler has yet to run its first instruction. `bytes` from `start` are to be tested before
// anything is read.
struct ht_unstarted_handler {
    uintptr_t start;
    size_t bytes;
    const uint8_t *const *return_place;
    const ucontext_t *context; // Of the code that it interrupted.
};

// Returns false unless `context` may be that of a handler's first instruction.
static inline bool ht_find_unstarted_handler(const ucontext_t *context, struct ht_unstarted_handler *handler) {
    const greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t sp = (uintptr_t)registers[REG_RSP];
    *handler = (struct ht_unstarted_handler){sp, sizeof sp + HT_SIGNAL_CONTEXT_BYTES, (const uint8_t *const *)sp,
                                             (const ucontext_t *)(sp + sizeof sp)};
    return (uintptr_t)registers[REG_RDX] == sp + sizeof sp && sp % sizeof sp == 0;
}

static inline bool ht_is_signal_frame(__attribute__((unused)) const struct ht_unstarted_handler *handler) {
    return true;
}

// A function that calls no other may keep its variables this far below the stack pointer.
enum { HT_RED_ZONE_BYTES = 128 };

struct ht_registers {
    uintptr_t pc, sp, fp;
};

// What a hook passes down so that the stack can start at the hook's caller. It lasts until the end of the block.
#define HT_CALLER() __builtin_frame_address(0)

HT_INLINE struct ht_registers ht_registers_of_caller(const void *frame) {
    const uintptr_t *saved = frame;
    return (struct ht_registers){.pc = saved[1], .sp = (uintptr_t)(saved + 2), .fp = saved[0]};
}

// The link register, or NULL if there is none.
HT_INLINE uintptr_t *ht_link_of(__attribute__((unused)) struct ht_registers *registers) {
    return NULL;
}

// A saved return address, without any signature.
HT_INLINE uintptr_t ht_return_address(uintptr_t word) {
    return word;
}

union ht_rule {
    struct {
        uint32_t kind : 3;
        uint32_t fp_words : 7; // The caller's fp is saved this far below the CFA; 0 if it is still in the register.
        uint32_t cfa_words : 22;
    };
    uint32_t bits;
};

// The best guess for code without tables, such as a JIT's: it keeps a frame pointer.
#define HT_RULE_FRAME_POINTER ((union ht_rule){.kind = HT_RULE_FROM_FP, .fp_words = 2, .cfa_words = 2})

// For code without tables that has been interrupted: it may be a stub, a leaf, or in its prologue or epilogue.
#define HT_FRAMELESS_RULES {{.kind = HT_RULE_FROM_SP, .cfa_words = 1}, {.kind = HT_RULE_FROM_SP, .cfa_words = 2}}

HT_INLINE bool ht_may_be_frameless(const struct ht_registers *registers) {
    return registers->fp != registers->sp;
}

// The nearest that a rule can come to a frame of `cfa_words`, with its saves this many words below the CFA. An
// `fp_words` of 0 stands for none.
static inline union ht_rule ht_rule_near(uint64_t cfa_words, __attribute__((unused)) uint64_t return_words,
                                         uint64_t fp_words) {
    return (union ht_rule){.fp_words = fp_words & 0x7f, .cfa_words = cfa_words & 0x3fffff};
}

HT_INLINE uintptr_t ht_rule_return_slot(__attribute__((unused)) union ht_rule rule, uintptr_t cfa) {
    return cfa - sizeof cfa;
}

// For a rule that has `fp_words`.
HT_INLINE uintptr_t ht_rule_fp_slot(union ht_rule rule, uintptr_t cfa) {
    return cfa - rule.fp_words * sizeof cfa;
}
