// System calls for the agent. None of them changes errno or passes through anybody's hooks.
#pragma once

#include <sys/syscall.h>

#include "arch/arch.h"

#define HT_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                                               \
    ht_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// Returns -errno on failure.
#define ht_syscall(...) HT_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline int ht_own_tid(void) {
    return (int)ht_syscall(SYS_gettid);
}

// Reads the start of a file, ends it with a zero byte, and returns its length: 0 on failure.
size_t ht_read_small_file(const char *path, char *text, size_t capacity);

// Visits a file's lines until `visit` returns false, which leaves that line in `room`. A longer line ends the file.
void ht_each_line_of(const char *path, char *room, size_t capacity, bool visit(void *context, const char *line),
                     void *context);

bool ht_is_readable(uintptr_t address);

// Reads memory that another thread may be unmapping, by way of the kernel. Returns how many bytes it got.
size_t ht_copy_safely(void *out, uintptr_t address, size_t size);

// `start` is that of a page.
uint64_t ht_resident_bytes_in(const void *start, size_t size);

// Set once the program may have put itself under a seccomp filter, where a call that it does not make itself could kill
// it. From then on the agent opens no file, and forked children are not recorded.
extern HT_HIDDEN bool ht_is_sandboxed;

// For a process that has a table of its own. Old kernels are asked for each below `limit`, or below 65536 for 0.
void ht_close_all_descriptors(int limit);

// For less than a second.
void ht_nap(unsigned microseconds);

const char *ht_environment_value(const char *name);
