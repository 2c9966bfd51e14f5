// Heap and resident memory over time. They are kept for each process and for the tree, and not for threads.
#pragma once

#include "profile/selection.h"

typedef HT_VECTOR(struct ht_usage) ht_history;

// That of the selected process or of the tree, within the window. A window starts with the usage that it inherits.
// The caller frees it.
ht_history ht_history_of(const struct ht_capture *capture, const struct ht_selection *selection);

// The most heap in each of `count` equal spans of the history's time.
void ht_history_highs(const ht_history *history, int64_t *heap_bytes, size_t count);
