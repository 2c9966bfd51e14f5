// Decides which processes stay apart when others are folded.
#pragma once

#include "capture/capture.h"

// The candidates that are not folds, in the order in which a user would miss them. It takes by turns the latest that
// were killed or failed, the largest by several measures, and the latest of all. The caller frees the vector.
ht_ids ht_rank_processes(const struct ht_capture *capture, const bool *is_candidate);
