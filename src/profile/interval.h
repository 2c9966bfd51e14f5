// Cuts a growing capture into intervals, so that each allocation and each moment of time falls in exactly one.
#pragma once

#include "profile/profile.h"

enum ht_metric { HT_METRIC_ALLOCATED, HT_METRIC_LIVE, HT_METRIC_CPU, HT_METRIC_WALL, HT_METRIC_COUNT };

// A zeroed one stands before the run.
struct ht_interval {
    int64_t start_ns, end_ns;
    // For each row: what was live at the end, and what was added to the others. Empty if the run lacks the metric.
    HT_VECTOR(struct ht_tally) values[HT_METRIC_COUNT], so_far[HT_METRIC_COUNT];
};

// Moves on to the time from the interval's end to the capture's last tick.
void ht_interval_advance(struct ht_interval *interval, const struct ht_capture *capture);

// For when the capture's rows have got these new ids, and some have been summed.
void ht_interval_renumber(struct ht_interval *interval, const uint32_t *row_ids);
void ht_interval_deinit(struct ht_interval *interval);
