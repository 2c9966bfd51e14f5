// The agent's clocks, which never read the time stamp counter as ht_now_ns does: a thread may turn the counter off at
// any time with PR_SET_TSC, and reading it then raises SIGSEGV.
#pragma once

#include "agent/core/system.h"
#include "base/clock.h"

// As of the kernel's last tick, 1 to 10 ms ago. It costs a few nanoseconds.
static inline int64_t ht_coarse_now_ns(void) {
    return ht_clock_ns(CLOCK_MONOTONIC_COARSE);
}

// Costs a system call, which a sandboxed program may not allow, and so is the coarse clock there.
static inline int64_t ht_precise_now_ns(void) {
    struct timespec now = {0};
    if (ht_load(ht_is_sandboxed) || ht_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now))
        return ht_coarse_now_ns();
    return now.tv_sec * HT_SECOND + now.tv_nsec;
}
