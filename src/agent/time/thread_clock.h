// The CPU clocks of this process's threads. The kernel names each after its thread. A signal handler may call these.
#pragma once

#include <pthread.h>

#include "agent/core/system.h"
#include "base/clock.h"

enum { HT_CLOCK_KIND_BITS = 3 };

// The tick clock moves only on the scheduler's ticks that meet the thread, and so is only roughly right.
static inline clockid_t ht_thread_tick_clock(int tid) {
    enum { PER_THREAD = 4 };
    return (clockid_t)(~(unsigned)tid << HT_CLOCK_KIND_BITS) | PER_THREAD;
}

static inline clockid_t ht_thread_clock(int tid) {
    enum { SCHEDULED_TIME = 2 };
    return ht_thread_tick_clock(tid) | SCHEDULED_TIME;
}

// Negative if the thread has gone.
static inline int64_t ht_thread_cpu_ns(int tid) {
    struct timespec used = {.tv_sec = -1};
    ht_syscall(SYS_clock_gettime, ht_thread_clock(tid), &used);
    return used.tv_sec * HT_SECOND + used.tv_nsec;
}

// 0 if the thread has gone. glibc tells another thread's id only by way of its clock.
static inline int ht_tid_of(pthread_t handle) {
    clockid_t clock;
    return pthread_getcpuclockid(handle, &clock) ? 0 : ~(clock >> HT_CLOCK_KIND_BITS);
}
