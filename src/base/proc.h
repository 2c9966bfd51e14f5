// What /proc says of other processes. Where /proc is missing or shows another namespace, it says nothing.
#pragma once

#include <errno.h>
#include <signal.h>

#include "base/bytes.h"
#include "base/proc_text.h"

struct ht_proc_status {
    int process, parent; // `process` differs from the id that was asked for if that is a thread's.
    int64_t resident_bytes, peak_resident_bytes; // 0 for a process that has given up its memory.
    int64_t private_bytes;                       // Resident or swapped out.
    int64_t mapped_bytes;                        // Resident in files and shared memory.
};

struct ht_proc_path {
    char text[96];
};
struct ht_proc_path ht_proc_path(int pid, const char *name);

// For reading. Returns -1 on failure.
int ht_proc_open(int pid, const char *name);

// Returns the length of the text: 0 on failure.
size_t ht_proc_read(int pid, const char *name, char *text, size_t capacity);

// The whole text, which ends with a zero byte and is empty on failure. The caller frees it.
ht_buffer ht_proc_contents(int pid, const char *name);

bool ht_proc_status(int pid, struct ht_proc_status *status);
uint64_t ht_proc_status_number(int pid, const char *label);

// How many seccomp filters a thread is under.
uint64_t ht_proc_filter_count(int tid);

// From the text of `status`: the id that `pid` has in its own namespace.
int ht_innermost_pid(const char *status, int pid);

// For ht_stat_state and ht_stat_number. The text is empty on failure.
struct ht_proc_stat {
    char text[1024];
};

struct ht_proc_stat ht_proc_stat(int pid);
#define ht_proc_state(pid) ht_stat_state(ht_proc_stat(pid).text)
#define ht_proc_stat_number(pid, field) ht_stat_number(ht_proc_stat(pid).text, field)

// Needs no /proc. A zombie is still there.
static inline bool ht_pid_is_unused(int pid) {
    return kill(pid, 0) && errno == ESRCH;
}

// False for one that has gone, or has given up its memory as it exits.
bool ht_proc_has_memory(int pid);

// Whether a link such as "root" or "ns/net" is known to lead elsewhere in the two processes.
bool ht_proc_links_differ(int pid, int other_pid, const char *link);

// Whether the process was forked, and has not called exec since.
bool ht_proc_is_plain_fork(int pid);

// Converts HT_STAT_START_TIME.
int64_t ht_start_unix_ns(uint64_t start_ticks);

// The load time is the earliest Unix time at which a process can have loaded its code. A source file that has changed
// since may not be the one that is running. `fallback_ns` is returned if /proc does not say.
int64_t ht_proc_load_time(int pid, int64_t fallback_ns);

// The text of /proc/TID/syscall.
struct ht_blocked_call {
    long number; // -1 unless the thread sleeps in a system call.
    uint64_t arguments[6];
    uintptr_t sp, pc; // 0 unless the thread is blocked.
};
struct ht_blocked_call ht_blocked_call_parse(const char *text);

// How many threads it has, and their ids, which the caller frees. There are none if it cannot be seen.
size_t ht_proc_thread_count(int pid);
ht_ids ht_proc_threads(int pid);

// The ids of all processes, which the caller frees.
ht_ids ht_proc_processes(void);

// Whether it has begun to exit, and cannot be waited for yet, which lasts as long as the kernel takes to free its
// memory; or is a child of ours whose end we have yet to take in.
bool ht_proc_is_exiting(int pid);

// The resident bytes of ht_proc_status, at a fraction of the cost. 0 on failure.
int64_t ht_proc_resident_bytes(int pid);

// Resident memory, with each shared page divided among its users. It is slow: several milliseconds a GiB. 0 on failure.
int64_t ht_proc_proportional_bytes(int pid);

// The part of that which is in shared pages.
int64_t ht_proc_share_of_shared_bytes(int pid);

// The share of its anonymous pages that falls to other processes. It is as slow. 0 before Linux 5.3.
int64_t ht_proc_others_anonymous_bytes(int pid);

// Of all its threads, past and present. 0 on failure.
int64_t ht_proc_page_faults(int pid);

// The processor time of all its threads, past and present. 0 on failure.
int64_t ht_proc_cpu_ns(int pid);

// The id of the newest process or thread, and the number at which ids wrap. 0 if unknown.
int ht_proc_newest_pid(void);
int ht_proc_pid_limit(void);

// kernel.yama.ptrace_scope; 0 without Yama.
int ht_proc_ptrace_scope(void);

// One line of /proc/PID/maps, which is also the heading of an entry in smaps.
struct ht_mapping {
    uint64_t start, end, offset;
    uint64_t device, inode;
    bool is_accessible, is_code, is_shared;
    const char *name; // The rest of the line: a path, a word in brackets, or nothing.
};

// `line` has no newline.
struct ht_mapping ht_mapping_parse(const char *line);
