// Stops one thread with ptrace, and lets it go on as if nothing had happened. The other threads keep running.
#pragma once

#include "arch/remote_call.h"

struct ht_stop {
    int tid;
    int signal; // The signal that the thread takes when it is released, or 0.
    bool is_job_stop;
    int64_t since_ns;
    ht_thread_registers registers; // What it goes on with.

    // When an epoll_wait that it was in began to sleep at the latest; 0 if that is not known.
    int64_t asleep_since_ns;
    int timeout_ms;
};

// How much stopping a thread would disturb it now, from least to most.
enum ht_disturbance {
    HT_DISTURBS_WAITING,
    HT_DISTURBS_RUNNING, // The thread may hold what other threads need, such as Python's GIL.
    HT_DISTURBS_TIMEOUT, // The kernel would begin its timeout again.
    HT_DISTURBS_TOO_MUCH // A transfer would be cut short, or the thread cannot be stopped.
};

enum ht_disturbance ht_disturbance_of(int tid);

// Returns 0, or errno.
int ht_stop_thread(struct ht_stop *stop, int tid);

// Takes the time that has passed off the timeout in `registers`. Only for code that does not read that register again.
void ht_stop_shorten_timeout(struct ht_stop *stop);

// The thread must be stopped for a signal, or as ht_stop_thread left it.
bool ht_stop_release(struct ht_stop *stop);

// No program can block glibc's own two signals. They are blocked in their handlers, which the agent's timers use, in a
// thread during a remote call, and while glibc starts a thread or a process.
bool ht_stop_blocks_libc_signals(const struct ht_stop *stop);

// Such code must not be resumed in its middle once the thread has run anything else.
bool ht_stop_is_in_restartable_sequence(const struct ht_stop *stop, int memory);

// Waits until the thread stops again, and reads its registers. Returns false if it has ended.
// `*signal` is 0 unless it stopped to take one, which it still takes if this process dies.
bool ht_wait_for_stop(int tid, int *signal, bool *is_job_stop, ht_thread_registers *registers);
