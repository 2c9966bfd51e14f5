// The GNU C extensions that the whole tree uses, under short names.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ht_likely(condition) __builtin_expect(!!(condition), 1)
#define ht_unlikely(condition) __builtin_expect(!!(condition), 0)

#define HT_INLINE static inline __attribute__((always_inline))
#define HT_NOINLINE __attribute__((noinline))
#define HT_COLD __attribute__((noinline, cold))
// For variables that hooks read on every call. Together they take few cache lines, and at most one that starts a page.
// Those all compete for one set of the cache, with the header of every one of pymalloc's pools.
#define HT_HOT __attribute__((section(".hot_data")))
#define HT_EXPORT __attribute__((visibility("default")))
// On a declaration, lets a shared library reach its own variable without the GOT.
#define HT_HIDDEN __attribute__((visibility("hidden")))
#define HT_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define HT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HT_KIB ((uint64_t)1 << 10)
#define HT_MIB ((uint64_t)1 << 20)
#define HT_GIB ((uint64_t)1 << 30)

#define ht_min(a, b) ((a) < (b) ? (a) : (b))
#define ht_max(a, b) ((a) > (b) ? (a) : (b))

// Atomic access to plain fields, which lets the same struct be copied, zeroed and shared between processes.
#define ht_load(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define ht_store(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELAXED)
#define ht_acquire(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define ht_release(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define ht_exchange(place, value) __atomic_exchange_n(&(place), (value), __ATOMIC_ACQ_REL)
#define ht_add(place, amount) __atomic_add_fetch(&(place), (amount), __ATOMIC_ACQ_REL)
#define ht_compare_exchange(place, expected, value)                                                                    \
    __atomic_compare_exchange_n(&(place), (expected), (value), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

// `unit` is a power of two.
HT_INLINE uint64_t ht_round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

// States an invariant. It traps in the sanitizer builds, and elsewhere the condition is not evaluated.
#ifdef HT_CHECKS_ASSERTIONS
#define HT_ASSERT(condition) (ht_likely(condition) ? (void)0 : __builtin_trap())
#else
#define HT_ASSERT(condition) ((void)(false && (condition)))
#endif
