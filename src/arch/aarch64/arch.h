// The names are explained in x86_64/arch.h.
#pragma once

#include <elf.h>
#include <pthread.h>
#include <unistd.h>

#include "base/compiler.h"

// A kernel with wider addresses gives them only to a program that asks by a hint.
enum { HT_ADDRESS_BITS = 48, HT_LEAST_PAGE_BYTES = 4 << 10, HT_MOST_PAGE_BYTES = 64 << 10 };

#define HT_USER_ADDRESS_LIMIT ((uintptr_t)1 << HT_ADDRESS_BITS)

// It only loads a variable of the loader's, so a hook or a signal handler may call it.
HT_INLINE uintptr_t ht_page_size(void) {
    return (uintptr_t)getpagesize();
}

HT_INLINE bool ht_relocation_is_address(uint64_t type) {
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

enum { HT_REORDERS_LOADS = true };

HT_INLINE void ht_add_alone(int64_t *place, int64_t amount) {
    volatile int64_t *word = place;
    ht_store(*word, (int64_t)((uint64_t)*place + (uint64_t)amount));
}

HT_INLINE bool ht_add_carries(uint64_t *sum, uint64_t amount) {
    bool carries;
    __asm__("adds %0, %0, %2" : "+r"(*sum), "=@cccs"(carries) : "r"(amount));
    return carries;
}

HT_INLINE void ht_valgrind_suppress_errors(long change) {
    enum { CHANGE_ERROR_DISABLEMENT = 0x1801 };
    volatile long request[6] = {CHANGE_ERROR_DISABLEMENT, change};
    register long result __asm__("x3") = 0;
    register const volatile long *address __asm__("x4") = request;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
                     : "+r"(result)
                     : "r"(address)
                     : "cc", "memory");
}

HT_INLINE long ht_syscall6(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    // The kernel changes x8 when it restarts a sleep.
    __asm__ volatile("svc #0" : "+r"(x0), "+r"(x8) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

// The descriptor ends at the thread pointer. After that come two words, and then the static thread-local storage.
enum { HT_OLD_DESCRIPTOR_BYTES = 1792, HT_DESCRIPTOR_TAIL_BYTES = 16 };

// pthread_self only subtracts from the thread pointer, whatever that is. It is declared as never changing, hence the
// call through a variable.
static inline uintptr_t ht_thread_descriptor(void) {
    pthread_t (*volatile self)(void) = pthread_self;
    return self();
}

static inline uintptr_t ht_descriptor_to_thread_pointer(uintptr_t descriptor) {
    uintptr_t own;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(own));
    return descriptor + (own - ht_thread_descriptor());
}

static inline void ht_set_thread_descriptor(uintptr_t descriptor) {
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(ht_descriptor_to_thread_pointer(descriptor)) : "memory");
}

// A descriptor holds the first block of pthread_setspecific's values, and directly after that a pointer to the block.
// The calling thread's own shows where.
static inline bool ht_is_thread_descriptor(const uintptr_t *words) {
    enum { BLOCK_WORDS = 64 };
    const uintptr_t *own = (const uintptr_t *)ht_thread_descriptor();
    for (size_t at = BLOCK_WORDS; at < HT_OLD_DESCRIPTOR_BYTES / sizeof *own; at++)
        if (own[at] == (uintptr_t)(own + at - BLOCK_WORDS))
            return words[at] == (uintptr_t)(words + at - BLOCK_WORDS);
    return false;
}

static inline const uintptr_t *ht_tls_table(const uintptr_t *descriptor) {
    return *(const uintptr_t *const *)ht_descriptor_to_thread_pointer((uintptr_t)descriptor);
}

static inline uintptr_t ht_static_tls_start(uintptr_t descriptor, __attribute__((unused)) size_t size,
                                            __attribute__((unused)) size_t descriptor_bytes) {
    return descriptor;
}

static inline uintptr_t ht_static_tls_end(uintptr_t descriptor, size_t size, size_t descriptor_bytes) {
    return descriptor + descriptor_bytes + size;
}
