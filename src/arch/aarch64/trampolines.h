// The names are explained in x86_64/trampolines.h.
#pragma once

#include <setjmp.h>

#include "base/compiler.h"

// Hint 34 is the landing pad of a call, which also takes a jump through x16.
// clang-format off
#define HT_DEFINE_EXPANDED_TRAMPOLINES(name, count, handler)                                                           \
    extern HT_HIDDEN const char (name)[];                                                                              \
    __asm__(".pushsection .text\n .balign 16\n .globl " #name "\n .hidden " #name "\n .type " #name ", @function\n"    \
            #name ": .cfi_startproc\n"                                                                                 \
            ".set .Lindex, 0\n"                                                                                        \
            ".rept " #count "\n"                                                                                       \
            "  hint #34\n mov w17, #.Lindex\n b 1f\n .balign 16\n .set .Lindex, .Lindex + 1\n"                         \
            ".endr\n"                                                                                                  \
            "1: stp x29, x30, [sp, #-96]!\n .cfi_def_cfa_offset 96\n .cfi_offset 29, -96\n .cfi_offset 30, -88\n"      \
            "mov x29, sp\n stp x0, x1, [sp, #16]\n stp x2, x3, [sp, #32]\n stp x4, x5, [sp, #48]\n"                    \
            "stp x6, x7, [sp, #64]\n str x8, [sp, #80]\n"                                                              \
            "mov w0, w17\n add x1, sp, #16\n bl " #handler "\n mov x16, x0\n"                                          \
            "ldp x0, x1, [sp, #16]\n ldp x2, x3, [sp, #32]\n ldp x4, x5, [sp, #48]\n"                                  \
            "ldp x6, x7, [sp, #64]\n ldr x8, [sp, #80]\n"                                                              \
            "ldp x29, x30, [sp], #96\n .cfi_restore 29\n .cfi_restore 30\n .cfi_def_cfa_offset 0\n br x16\n"           \
            ".cfi_endproc\n .size " #name ", . - " #name "\n .popsection")

#define HT_DEFINE_RETURNING_IN_MEMORY(name, function)                                                                  \
    extern HT_HIDDEN const char (name)[];                                                                              \
    __asm__(".pushsection .text\n .balign 4\n .globl " #name "\n .hidden " #name "\n .type " #name ", @function\n"     \
            #name ": .cfi_startproc\n hint #34\n"                                                                      \
            "mov x5, x4\n mov x4, x3\n mov x3, x2\n mov x2, x1\n mov x1, x0\n mov x0, x8\n b " #function "\n"          \
            ".cfi_endproc\n .size " #name ", . - " #name "\n .popsection")
// clang-format on

// glibc keeps the stack pointer XORed with a guard that it does not export. A buffer of our own gives that away.
static HT_NOINLINE __attribute__((unused)) uintptr_t ht_jump_stack_pointer(const struct __jmp_buf_tag *target) {
    enum { STACK_POINTER = 13 };
    jmp_buf own;
    (void)_setjmp(own);
    uintptr_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return target->__jmpbuf[STACK_POINTER] ^ own->__jmpbuf[STACK_POINTER] ^ sp;
}
