#pragma once

#include <elf.h>
#include <string.h>
#include <ucontext.h>

#include "base/compiler.h"

#define HT_PAGE_SIZE ((uintptr_t)4096)
#define HT_USER_ADDRESS_LIMIT ((uintptr_t)1 << 47)

// DWARF's numbers for the registers that the unwinder follows.
enum { HT_DWARF_FRAME_POINTER = 6, HT_DWARF_STACK_POINTER = 7, HT_DWARF_RETURN_ADDRESS = 16 };

// Saved across calls too, and the base of the frame in which the loader binds a function lazily.
enum { HT_DWARF_BASE_POINTER = 3 };

// Where a signal frame keeps them, from the stack pointer of the signal trampoline.
enum {
    HT_SIGNAL_FRAME_PC = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
    HT_SIGNAL_FRAME_SP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]),
    HT_SIGNAL_FRAME_FP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP])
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

enum { HT_SIGNAL_RETURN_BYTES = 9 };

static inline bool ht_is_signal_return(const uint8_t *code) {
    return memcmp(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", HT_SIGNAL_RETURN_BYTES) == 0;
}

// If `context` may be that of a handler's first instruction: the place of its return address, which its own context
// follows. Otherwise 0.
static inline uintptr_t ht_unstarted_signal_frame(const ucontext_t *context) {
    const greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t sp = (uintptr_t)registers[REG_RSP];
    return (uintptr_t)registers[REG_RDX] == sp + sizeof sp && sp % sizeof sp == 0 ? sp : 0;
}

struct ht_registers {
    uintptr_t pc, sp, fp;
};

// The registers of the function that called the owner of `frame`, a __builtin_frame_address(0).
HT_INLINE struct ht_registers ht_registers_of_caller(const void *frame) {
    const uintptr_t *saved = frame;
    return (struct ht_registers){.pc = saved[1], .sp = (uintptr_t)(saved + 2), .fp = saved[0]};
}

// Whether a relocation of this type stores a function's address in a slot.
HT_INLINE bool ht_relocation_is_address(uint64_t type) {
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

// Adds to a word that only this thread writes, in one instruction and in order with the thread's other stores.
// NOLINTNEXTLINE(readability-non-const-parameter)
HT_INLINE void ht_add_alone(int64_t *place, int64_t amount) {
    __asm__ volatile("addq %1, %0" : "+m"(*place) : "er"(amount));
}

// The compiler's own built-in assumes that a carry is rare, whatever it is told.
// NOLINTNEXTLINE(readability-non-const-parameter)
HT_INLINE bool ht_add_carries(uint64_t *sum, uint64_t amount) {
    bool carries;
    __asm__("addq %2, %0" : "+r"(*sum), "=@ccc"(carries) : "rm"(amount));
    return carries;
}

// Turns valgrind's error reports off for this thread with 1, and on again with -1. Elsewhere it does nothing.
HT_INLINE void ht_valgrind_suppress_errors(long change) {
    enum { CHANGE_ERROR_DISABLEMENT = 0x1801 };
    volatile long request[6] = {CHANGE_ERROR_DISABLEMENT, change};
    long result = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d"(result)
                     : "a"(request)
                     : "cc", "memory");
}

// A bare system call: it returns -errno, leaves errno alone, and is neither interposed nor a cancellation point.
HT_INLINE long ht_syscall6(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

// A function that calls no other may keep its variables this far below the stack pointer.
enum { HT_RED_ZONE_BYTES = 128 };

// glibc's struct pthread is at the thread pointer. From 2.34 glibc tells its size, and before that it had this one.
enum { HT_THREAD_CONTROL_BLOCK_BYTES = 2304 };

static inline bool ht_is_thread_control_block(const uintptr_t *words) {
    return words[0] == (uintptr_t)words && words[2] == (uintptr_t)words;
}

// The DTV, which points to each library's thread-local variables.
static inline const uintptr_t *ht_tls_table(const uintptr_t *control_block) {
    return (const uintptr_t *)control_block[1];
}

// Static thread-local storage ends with the control block, and its size includes that.
static inline uintptr_t ht_static_tls_start(uintptr_t thread_pointer, size_t size, size_t control_block_bytes) {
    return thread_pointer - (size - ht_min(size, control_block_bytes));
}

// Asks the kernel, since a thread that libc did not make may have none to load from.
static inline uintptr_t ht_thread_pointer(void) {
    enum { ARCH_PRCTL = 158, GET_FS = 0x1003 };
    uintptr_t pointer = 0;
    ht_syscall6(ARCH_PRCTL, GET_FS, (long)&pointer, 0, 0, 0, 0);
    return pointer;
}

static inline void ht_set_thread_pointer(uintptr_t pointer) {
    enum { ARCH_PRCTL = 158, SET_FS = 0x1002 };
    ht_syscall6(ARCH_PRCTL, SET_FS, (long)pointer, 0, 0, 0, 0);
}
