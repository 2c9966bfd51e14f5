#pragma once

#include <setjmp.h>

#include "base/compiler.h"

// clang-format off
#define HT_DEFINE_EXPANDED_TRAMPOLINES(name, count, handler)                                                           \
    extern HT_HIDDEN const char (name)[];                                                                              \
    __asm__(".pushsection .text\n .balign 16\n .globl " #name "\n .hidden " #name "\n .type " #name ", @function\n"    \
            #name ": .cfi_startproc\n"                                                                                 \
            ".set .Lindex, 0\n"                                                                                        \
            ".rept " #count "\n"                                                                                       \
            "  endbr64\n movl $.Lindex, %r11d\n jmp 1f\n .balign 16\n .set .Lindex, .Lindex + 1\n"                     \
            ".endr\n"                                                                                                  \
            "1: subq $56, %rsp\n .cfi_adjust_cfa_offset 56\n"                                                          \
            "movq %rdi, (%rsp)\n movq %rsi, 8(%rsp)\n movq %rdx, 16(%rsp)\n movq %rcx, 24(%rsp)\n"                     \
            "movq %r8, 32(%rsp)\n movq %r9, 40(%rsp)\n movq %rax, 48(%rsp)\n"                                          \
            "movl %r11d, %edi\n movq %rsp, %rsi\n call " #handler "\n movq %rax, %r11\n"                               \
            "movq (%rsp), %rdi\n movq 8(%rsp), %rsi\n movq 16(%rsp), %rdx\n movq 24(%rsp), %rcx\n"                     \
            "movq 32(%rsp), %r8\n movq 40(%rsp), %r9\n movq 48(%rsp), %rax\n"                                          \
            "addq $56, %rsp\n .cfi_adjust_cfa_offset -56\n jmp *%r11\n"                                                \
            ".cfi_endproc\n .size " #name ", . - " #name "\n .popsection")
// clang-format on

// Defines `name` as a function that returns its result in memory. `function` does the work: it is given the place for
// the result and then up to five integer arguments, and returns that place.
#define HT_DEFINE_RETURNING_IN_MEMORY(name, function) static __typeof__(function) *const name = function

// The stack pointer that a jump to `target` restores. glibc keeps it XORed with the thread's pointer guard, and
// rotated.
static inline uintptr_t ht_jump_stack_pointer(const struct __jmp_buf_tag *target) {
    enum { STACK_POINTER = 6, ROTATION = 17 };
    uintptr_t kept = (uintptr_t)target->__jmpbuf[STACK_POINTER], guard;
    __asm__("movq %%fs:0x30, %0" : "=r"(guard));
    return (kept >> ROTATION | kept << (64 - ROTATION)) ^ guard;
}
