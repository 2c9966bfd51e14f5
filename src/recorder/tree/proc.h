// What /proc says of other processes. Where /proc is missing or shows another namespace, it says nothing.
#pragma once

#include "base/proc_text.h"
#include "base/vector.h"

struct ht_proc_status {
    int process, parent; // `process` differs from the id that was asked for if that is a thread's.
    int64_t resident_bytes, peak_resident_bytes; // 0 for a process that has given up its memory.
    int64_t private_bytes;                       // Resident or swapped out.
};

// For reading. Returns -1 on failure.
int ht_proc_open(int pid, const char *name);

// Returns the length of the text: 0 on failure.
size_t ht_proc_read(int pid, const char *name, char *text, size_t capacity);

bool ht_proc_status(int pid, struct ht_proc_status *status);

// For ht_stat_state and ht_stat_number. The text is empty on failure.
struct ht_proc_stat {
    char text[1024];
};

struct ht_proc_stat ht_proc_stat(int pid);

// How many threads it has, and their ids, which the caller frees. There are none if it cannot be seen.
size_t ht_proc_thread_count(int pid);
ht_ids ht_proc_threads(int pid);

// Whether it has begun to exit, and cannot be waited for yet, which lasts as long as the kernel takes to free its
// memory; or is a child of ours whose end we have yet to take in.
bool ht_proc_is_exiting(int pid);

// Resident memory, with each shared page divided among its users. It is slow: several milliseconds a GiB. 0 on failure.
int64_t ht_proc_proportional_bytes(int pid);

// Of all its threads, past and present. 0 on failure.
int64_t ht_proc_page_faults(int pid);

// The processor time of all its threads, past and present. 0 on failure.
int64_t ht_proc_cpu_ns(int pid);

// The id of the newest process or thread, and the number at which ids wrap. 0 if unknown.
int ht_proc_newest_pid(void);
int ht_proc_pid_limit(void);

// kernel.yama.ptrace_scope; 0 without Yama.
int ht_proc_ptrace_scope(void);
