// Makes one record stand for many processes, so that a capture need not grow with each. All sums stay exact.
// docs/capture-format.md says what a folded process holds.
#pragma once

#include "capture/renumbering.h"

#define HT_OTHER_THREADS "[other threads]"

// Folds the marked processes, of which some may be folds already. Those of one command that ended alike go together.
// Beyond `most_folds` such groups, the smaller ones go together by their program, and beyond as many again, all do.
// The first process and pinned ones must not be marked.
void ht_fold_processes(struct ht_capture *capture, const bool *is_marked, size_t most_folds,
                       struct ht_renumbering *renumbering);
