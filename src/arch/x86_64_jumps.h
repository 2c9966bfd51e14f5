#pragma once

#include <setjmp.h>

#include "base/compiler.h"

// The stack pointer that a jump to `target` restores. glibc keeps it XORed with the thread's pointer guard, and
// rotated.
static inline uintptr_t ht_jump_stack_pointer(const struct __jmp_buf_tag *target) {
    enum { STACK_POINTER = 6, ROTATION = 17 };
    uintptr_t kept = (uintptr_t)target->__jmpbuf[STACK_POINTER], guard;
    __asm__("movq %%fs:0x30, %0" : "=r"(guard));
    return (kept >> ROTATION | kept << (64 - ROTATION)) ^ guard;
}
