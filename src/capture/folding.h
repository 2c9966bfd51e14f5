// Makes one record stand for many processes, so that a capture need not grow with each. All sums stay exact.
// docs/capture-format.md says what a folded process holds.
#pragma once

#include "capture/renumbering.h"

#define HT_OTHER_THREADS "[other threads]"

// Folds the marked processes, of which some may be folds already. Those of one command that ended alike go together.
// Beyond `most_folds` such groups, the smaller ones go together by their program, and beyond as many again, all do.
// The first process and pinned ones must not be marked.
// In the other processes, it makes one image of those that ht_mark_old_images marks.
void ht_fold_processes(struct ht_capture *capture, const bool *is_marked, size_t most_folds, const struct ht_pins *pins,
                       struct ht_renumbering *renumbering);

// A process may call exec without end. Counts the images that have left and are not among the latest `most` of their
// process, and marks them unless `is_old` is NULL.
size_t ht_mark_old_images(const struct ht_capture *capture, size_t most, const struct ht_pins *pins, bool *is_old);
