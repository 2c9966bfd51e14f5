// Memory and time as they ran. Usage is kept for each process and for the tree, and not for threads.
#pragma once

#include "profile/selection.h"

typedef HT_VECTOR(struct ht_usage) ht_usage_series;

// The selected process's or the tree's series, within the window. A window starts with the usage that it inherits.
// The caller frees it.
ht_usage_series ht_usage_series_of(const struct ht_capture *capture, const struct ht_selection *selection);

// The last usage until that time, or zeros.
struct ht_usage ht_usage_at(const ht_usage_series *series, int64_t time_ns);

// The processors that were kept busy between two times, as the kernel counted.
double ht_cpu_between(const ht_usage_series *series, int64_t from_ns, int64_t to_ns);

// Sets the two highs in those of `count` equal bins between two times that the series reaches.
void ht_usage_highs(const ht_usage_series *series, int64_t from_ns, int64_t to_ns, struct ht_usage *highs,
                    size_t count);

// The most heap in each of `count` equal bins of the series's time.
void ht_usage_series_highs(const ht_usage_series *series, int64_t *heap_bytes, size_t count);

// A view's total at each of `count` rising times: what was live or resident then, or what had been allocated or spent
// since the window began. Unlike usage it is summed from the rows, so a thread has one too. The caller frees it.
int64_t *ht_row_series_of(const struct ht_capture *capture, const struct ht_selection *selection, enum ht_view view,
                          const int64_t *times_ns, size_t count);
