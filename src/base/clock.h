// The one clock that the agent and the recorder share.
#pragma once

#include <time.h>

#include "base/compiler.h"

#define HT_MICROSECOND ((int64_t)1000)
#define HT_MILLISECOND ((int64_t)1000000)
#define HT_SECOND ((int64_t)1000000000)

static inline int64_t ht_timespec_ns(struct timespec time) {
    return time.tv_sec * HT_SECOND + time.tv_nsec;
}

static inline int64_t ht_clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return ht_timespec_ns(now);
}

static inline int64_t ht_now_ns(void) {
    return ht_clock_ns(CLOCK_MONOTONIC);
}

static inline double ht_seconds(int64_t ns) {
    return (double)ns / (double)HT_SECOND;
}
