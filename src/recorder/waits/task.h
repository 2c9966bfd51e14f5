// What /proc says of one thread. None of it disturbs the thread.
#pragma once

#include "base/compiler.h"

struct ht_task {
    int pid, tid;  // As the recorder sees them.
    int clocks_fd; // Kept open where descriptors are plentiful; else -1.
};

struct ht_task_clocks {
    int64_t cpu_ns;   // Up to a scheduler's tick behind while the thread runs.
    int64_t queue_ns; // Spent waiting for a processor, up to its last turn on one. 0 if the kernel does not say.
    uint64_t turns;   // On a processor.
    bool is_coarse;   // A turn is then counted only when it ends.
};

struct ht_task_status {
    int own_tid;     // As the thread sees it.
    uint64_t sleeps; // How often it has blocked.
    bool is_running; // Or ready to.
    bool is_dead;    // A main thread stays in /proc until its process ends.
    char name[16];
};

// Where a thread is blocked.
struct ht_blocking {
    uintptr_t sp;
    uintptr_t pc;    // Past the start of the instruction, like a return address.
    uintptr_t futex; // The one that it waits on, or 0.
    long call;       // The number of the system call, or -1.
};

// `sp` is 0 unless the thread is blocked. Returns 0 or an errno: this one needs the right to trace the process.
int ht_task_blocking(const struct ht_task *task, struct ht_blocking *blocking);

// Both fail if the thread has gone.
bool ht_task_clocks(struct ht_task *task, struct ht_task_clocks *clocks);
bool ht_task_status(const struct ht_task *task, struct ht_task_status *status);
