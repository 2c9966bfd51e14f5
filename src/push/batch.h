// One interval's profiles, apart from the capture, so that another thread can send them at whatever size a server
// takes.
//
// Samples are kept heaviest first, and OTLP's dictionary is written as they need it. So the first samples and a prefix
// of the dictionary always make a request.
#pragma once

#include "profile/interval.h"
#include "profile/tags.h"

// Pyroscope's default limits for one profile, which are tighter than the protocol's. The first is its burst size.
enum { HT_PUSH_MAX_BYTES = 2000000, HT_PUSH_MAX_SAMPLES = 16000, HT_PUSH_MAX_DEPTH = 1000 };

// A profile has one value of a metric's tally.
enum { HT_BATCH_PROFILES = 6 };

// Bounds the pairs of a process and a thread name that samples are labelled with. A back end keeps a series for each
// pair and type of profile, and Pyroscope allows a tenant 5,000 in all.
struct ht_push_series {
    struct ht_push_series_entry {
        uint64_t hash;          // Of the pair.
        int64_t expiry_ns;      // From the start of the run. The entry is free from then on.
    } entries[50], tagged[200]; // The second is for a pair with its tags.
};

struct ht_batch_sample {
    uint32_t stack, process, thread; // In the dictionary. The last two are attributes, or 0.
    uint32_t tags[HT_MOST_TAG_KEYS]; // Attributes, or 0.
    size_t dictionary_end;
    size_t pprof_bytes, pprof_tables_bytes; // Bounds on its size as pprof, and on that of the dictionary up to its end.
    struct ht_tally values[HT_METRIC_COUNT];
};

struct ht_batch {
    ht_buffer dictionary; // The fields of a ProfilesDictionary.
    // The first is [other stacks], which has what did not fit.
    HT_VECTOR(struct ht_batch_sample) samples;
    struct ht_batch_profile {
        enum ht_metric metric;
        bool counts_blocks;
        ht_buffer heading; // The fields of a Profile but for its samples. Empty if the run lacks the metric.
    } profiles[HT_BATCH_PROFILES];
};

// `origin_unix_ns` is when the run began.
struct ht_batch *ht_batch_create(const struct ht_capture *capture, const struct ht_interval *interval,
                                 struct ht_push_series *series, int64_t origin_unix_ns);
void ht_batch_destroy(struct ht_batch *batch);

// The memory that it takes.
size_t ht_batch_bytes(const struct ht_batch *batch);
