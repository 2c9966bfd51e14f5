// Fills every register of the processor, to see whether something that interrupts the program changes one.
#pragma once

#include <stddef.h>

#include "program.h"

// Loads `before` into the registers, spins until the program's int `is_ending` is set, and stores them in `after`.
void spin_with_registers(void);

#ifdef __x86_64__
#define EACH_VECTOR(code) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" code "\n.endr\n"
#define EACH_GENERAL(code) ".irp r, rax,rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n" code "\n.endr\n"

struct registers {
    uint64_t vectors[16][4], general[15], red_zone[16], flags;
    long double x87;
    uint32_t mxcsr;
};

__attribute__((used)) static struct registers before, after;
__attribute__((used)) static const uint32_t usual_mxcsr = 0x1f80;

_Static_assert(offsetof(struct registers, flags) == 760 && offsetof(struct registers, mxcsr) == 784, "used below");

// clang-format off
__asm__(".text\nspin_with_registers:\n"
        EACH_GENERAL("push %\\r")
        EACH_VECTOR("vmovdqu before+32*\\n(%rip), %ymm\\n")
        "push before+760(%rip); popfq; fldt before+768(%rip); ldmxcsr before+784(%rip)\n"
        EACH_VECTOR("mov before+632+8*\\n(%rip), %rax; mov %rax, -128+8*\\n(%rsp)")
        ".set at, 512\n" EACH_GENERAL("mov before+at(%rip), %\\r\n.set at, at+8")
        "1: movslq is_ending(%rip), %rcx; jrcxz 1b\n"
        "mov before+512+16(%rip), %rcx\n"
        ".set at, 512\n" EACH_GENERAL("mov %\\r, after+at(%rip)\n.set at, at+8")
        EACH_VECTOR("mov -128+8*\\n(%rsp), %rax; mov %rax, after+632+8*\\n(%rip)")
        "pushfq; pop after+760(%rip); cld; fstpt after+768(%rip); stmxcsr after+784(%rip); ldmxcsr usual_mxcsr(%rip)\n"
        EACH_VECTOR("vmovdqu %ymm\\n, after+32*\\n(%rip)")
        ".irp r, r15,r14,r13,r12,r11,r10,r9,r8,rbp,rdi,rsi,rdx,rcx,rbx,rax\npop %\\r\n.endr\nvzeroupper; ret");
// clang-format on

HELPER void choose_special_registers(void) {
    before.flags = 0xed7;  // Every arithmetic flag, and the direction flag.
    before.mxcsr = 0x6f80; // Rounds toward zero, and traps an inexact result.
    before.x87 = 3.25L;
}

HELPER bool registers_are_unchanged(void) {
    return memcmp(&before, &after, offsetof(struct registers, x87)) == 0 && after.x87 == before.x87 &&
           after.mxcsr == before.mxcsr;
}
#else
#define EACH_VECTOR(code)                                                                                              \
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" code "\n.endr\n"
#define EACH_GENERAL(code)                                                                                             \
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29\n" code "\n.endr\n"
#define POINT_AT(name) "adrp x30, " #name "; add x30, x30, :lo12:" #name "\n"

// x30 holds addresses.
struct registers {
    _Alignas(16) uint64_t vectors[32][2];
    uint64_t general[30], flags, fpcr;
};

__attribute__((used)) static struct registers before, after;

// clang-format off
__asm__(".text\nspin_with_registers: sub sp, sp, #768; str x30, [sp, #752]\n"
        EACH_VECTOR("str q\\n, [sp, #16*\\n]") EACH_GENERAL("str x\\n, [sp, #512+8*\\n]")
        POINT_AT(before) "ldr x0, [x30, #752]; msr nzcv, x0; ldr x0, [x30, #760]; msr fpcr, x0\n"
        EACH_VECTOR("ldr q\\n, [x30, #16*\\n]") EACH_GENERAL("ldr x\\n, [x30, #512+8*\\n]")
        "1:" POINT_AT(is_ending) "ldr w30, [x30]; cbz w30, 1b\n"
        POINT_AT(after) EACH_VECTOR("str q\\n, [x30, #16*\\n]") EACH_GENERAL("str x\\n, [x30, #512+8*\\n]")
        "mrs x0, nzcv; str x0, [x30, #752]; mrs x0, fpcr; str x0, [x30, #760]; msr fpcr, xzr\n"
        EACH_VECTOR("ldr q\\n, [sp, #16*\\n]") EACH_GENERAL("ldr x\\n, [sp, #512+8*\\n]")
        "ldr x30, [sp, #752]; add sp, sp, #768; ret");
// clang-format on

HELPER void choose_special_registers(void) {
    before.flags = 0xf0000000;
    before.fpcr = 0x1c00000; // Rounds toward zero, and flushes to zero.
}

HELPER bool registers_are_unchanged(void) {
    return memcmp(&before, &after, sizeof before) == 0;
}
#endif

HELPER void choose_registers(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < offsetof(struct registers, flags); i++)
        ((uint8_t *)&before)[i] = (uint8_t)random_below(&state, 256);
    choose_special_registers();
}
