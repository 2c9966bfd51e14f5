// What the steps of a merge share. They are declared in the order in which they run.
#pragma once

#include "base/dictionary.h"
#include "base/map.h"
#include "profile/merge/merge.h"

struct ht_merger {
    struct ht_capture *merged;
    // The sources that are not left out, by their starts.
    HT_VECTOR(struct ht_merge_source) sources;
    struct ht_dictionary strings;            // With the ids that they have in the merged capture.
    struct ht_map known[HT_TABLE_NODES + 1]; // The other records that sources may share, by their contents.
};

// Moves the sources' times to the merged clock, and sets their `start_ns` and `end_ns`.
void ht_merge_align(struct ht_merger *merger);

// Copies every table but the run, the warnings and the ticks, and fills the sources' `ids`.
void ht_merge_records(struct ht_merger *merger);

// Gives each process a pid that no other source has.
void ht_merge_pids(struct ht_merger *merger);

// Adds the ticks, and finds the peaks of the heap and of resident memory.
void ht_merge_ticks(struct ht_merger *merger);
void ht_merge_peak(struct ht_merger *merger);

// Marks the images of the sources that are no part of the end.
void ht_merge_end(struct ht_merger *merger);

uint32_t ht_merge_string(struct ht_merger *merger, const char *text);
HT_PRINTF(2) void ht_merge_warn(struct ht_merger *merger, const char *format, ...);
