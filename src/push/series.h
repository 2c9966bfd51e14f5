// Bounds the pairs of a process and a thread name that samples are labelled with. A back end keeps a series for each
// pair and type of profile, and Pyroscope allows a tenant 5,000 in all.
#pragma once

#include "base/compiler.h"

enum { HT_PUSH_MAX_SERIES = 50 };

// Zeros are an empty one.
struct ht_push_series {
    struct ht_push_series_entry {
        uint64_t hash;     // Of the pair.
        int64_t expiry_ns; // From the start of the run. The entry is free from then on.
    } entries[HT_PUSH_MAX_SERIES];
};

// Returns whether a sample at this time of the run may have these labels. If so, they keep their place for a while.
bool ht_push_series_admit(struct ht_push_series *series, uint32_t pid, const char *thread, int64_t now_ns);
