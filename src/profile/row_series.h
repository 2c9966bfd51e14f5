// How the total of a view ran over time. Unlike a history it is summed from the rows, so a thread has one too.
#pragma once

#include "profile/selection.h"

// The total at each of `count` rising times: what was live or resident then, or what had been allocated or spent since
// the window began. One more value follows them, which means nothing. The caller frees it.
int64_t *ht_row_series_of(const struct ht_capture *capture, const struct ht_selection *selection, enum ht_view view,
                          const int64_t *times_ns, size_t count);
