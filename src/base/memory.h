// Allocation and scope guards outside the agent. Running out of memory ends the command with one line, so callers
// check the sizes that input claims and need not check results.
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "base/compiler.h"

__attribute__((returns_nonnull)) void *ht_allocate_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *ht_reallocate(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *ht_copy_text(const char *text);
HT_PRINTF(1) __attribute__((returns_nonnull)) char *ht_format(const char *format, ...);

// The status with which the command exits if it fails, for want of memory too.
extern int ht_failure_status;

// If it is set, this is called first. It must not allocate.
extern void (*ht_before_out_of_memory)(void);

#define ht_new(type, count) ((type *)ht_allocate_zeroed(count, sizeof(type)))

// ht_free_all(a, b, c) frees each of them, in that order.
void ht_free_each(void free_one(void *), void *const *pointers, size_t count);
#define ht_free_with(free_one, ...) ht_free_each(free_one, (void *[]){__VA_ARGS__}, HT_COUNT(((void *[]){__VA_ARGS__})))
#define ht_free_all(...) ht_free_with(free, __VA_ARGS__)

static inline void ht_free_at(void *pointer) {
    free(*(void **)pointer);
}

// Leaves -1 behind.
static inline void ht_close_at(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

// Takes a descriptor out of its guard.
static inline int ht_take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define ht_auto_free __attribute__((cleanup(ht_free_at)))
#define ht_auto_close __attribute__((cleanup(ht_close_at)))
