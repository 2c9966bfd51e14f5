// Reads another process's memory without stopping it, a page at a time. This is the recorder's side of the seams in
// src/stack. There is one reader, for the recorder's own thread.
#pragma once

#include "stack/memory.h"

// Forgets what was read before, and turns to the process that has this thread.
void ht_remote_open(int tid);

bool ht_remote_read(void *out, uintptr_t address, size_t size);

// The head of the thread's list of robust mutexes, which glibc keeps in the thread's descriptor. 0 if it has none.
uintptr_t ht_remote_robust_list(void);

// Why the system has refused a read since ht_remote_open, as an errno; else 0. A bad address is no refusal.
int ht_remote_refusal(void);

// Calls `work`, in which ht_peek may be used. Returns false, having jumped out of it, if a read fails, or if there are
// so many that it must be following garbage. So `work` may own nothing.
bool ht_remote_try(void work(void *context), void *context);
