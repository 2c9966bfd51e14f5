// Heap and resident memory over time. They are kept for each process and for the tree, and not for threads.
#pragma once

#include "profile/selection.h"

typedef HT_VECTOR(struct ht_usage) ht_usage_series;

// That of the selected process or of the tree, within the window. A window starts with the usage that it inherits.
// The caller frees it.
ht_usage_series ht_usage_series_of(const struct ht_capture *capture, const struct ht_selection *selection);

// The last usage until that time, or zeros.
struct ht_usage ht_usage_at(const ht_usage_series *history, int64_t time_ns);

// The processors that were kept busy between two times, as the kernel counted.
double ht_cpu_between(const ht_usage_series *history, int64_t from_ns, int64_t to_ns);

// Sets the two highs in those of `count` equal spans between two times that the history reaches.
void ht_usage_highs(const ht_usage_series *history, int64_t from_ns, int64_t to_ns, struct ht_usage *highs,
                    size_t count);

// The most heap in each of `count` equal spans of the history's time.
void ht_usage_series_highs(const ht_usage_series *history, int64_t *heap_bytes, size_t count);
