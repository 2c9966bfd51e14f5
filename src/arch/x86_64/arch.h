#pragma once

#include <elf.h>

#include "base/compiler.h"

enum { HT_ADDRESS_BITS = 47, HT_LEAST_PAGE_BYTES = 4096, HT_MOST_PAGE_BYTES = 4096 };

#define HT_USER_ADDRESS_LIMIT ((uintptr_t)1 << HT_ADDRESS_BITS)

HT_INLINE uintptr_t ht_page_size(void) {
    return HT_LEAST_PAGE_BYTES;
}

// Whether a relocation of this type stores a function's address in a slot.
HT_INLINE bool ht_relocation_is_address(uint64_t type) {
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

// Whether a load may take its value before an earlier load of the same thread has.
enum { HT_REORDERS_LOADS = false };

// Adds to a word that only this thread writes. The compiler keeps the order of such additions.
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

// A thread's descriptor is glibc's struct pthread. From 2.34 glibc tells its size, and before that it had this one.
// The functions below that take a descriptor read no more than HT_DESCRIPTOR_TAIL_BYTES past its end.
enum { HT_OLD_DESCRIPTOR_BYTES = 2304, HT_DESCRIPTOR_TAIL_BYTES = 0 };

static inline bool ht_is_thread_descriptor(const uintptr_t *words) {
    return words[0] == (uintptr_t)words && words[2] == (uintptr_t)words;
}

// The DTV, which points to each library's thread-local variables.
static inline const uintptr_t *ht_tls_table(const uintptr_t *descriptor) {
    return (const uintptr_t *)descriptor[1];
}

// A thread's descriptor with its static thread-local storage, of which the loader has told `size`, is one stretch.
static inline uintptr_t ht_static_tls_start(uintptr_t descriptor, size_t size, size_t descriptor_bytes) {
    return descriptor - (size - ht_min(size, descriptor_bytes));
}

static inline uintptr_t ht_static_tls_end(uintptr_t descriptor, size_t size, size_t descriptor_bytes) {
    return ht_static_tls_start(descriptor, size, descriptor_bytes) + size;
}

// Asks the kernel, since a thread that libc did not make may have none to load from.
static inline uintptr_t ht_thread_descriptor(void) {
    enum { ARCH_PRCTL = 158, GET_FS = 0x1003 };
    uintptr_t pointer = 0;
    ht_syscall6(ARCH_PRCTL, GET_FS, (long)&pointer, 0, 0, 0, 0);
    return pointer;
}

static inline void ht_set_thread_descriptor(uintptr_t descriptor) {
    enum { ARCH_PRCTL = 158, SET_FS = 0x1002 };
    ht_syscall6(ARCH_PRCTL, SET_FS, (long)descriptor, 0, 0, 0, 0);
}
