// Reads another process's memory without stopping it. This is also the recorder's side of the seams in src/stack.
// Threads: only the recorder's own may use HT_OPEN_THREAD.
#pragma once

#include "stack/memory.h"

// `memory` is a descriptor of /proc/PID/mem, which belongs to one address space and so fails after an exec. For reading
// it may also be HT_OPEN_THREAD: the process given to ht_remote_open, through a cache of pages and with bounded work.
enum { HT_OPEN_THREAD = -2 };
bool ht_remote_read(int memory, uintptr_t address, void *out, size_t size);
bool ht_remote_write(int memory, uintptr_t address, const void *bytes, size_t length);

// Empties the cache, and turns to the process that has this thread.
void ht_remote_open(int tid);

// The head of the thread's list of robust mutexes, which glibc keeps in the thread's descriptor. 0 if it has none.
uintptr_t ht_remote_robust_list(void);

// Why the system has refused a read since ht_remote_open, as an errno; else 0. A bad address is no refusal.
int ht_remote_refusal(void);

// Calls `work`, in which ht_peek may be used. Returns false, having jumped out of it, if a read fails, or if there are
// so many that it must be following garbage. So `work` may own nothing.
bool ht_remote_try(void work(void *context), void *context);
