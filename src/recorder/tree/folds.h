// Keeps the recorder from growing with every process that has ended, by folding them from time to time.
// That renumbers processes, images, threads, rows, size bins, and the strings that no frame has. Whatever in the
// recorder holds such an id from one tick to the next must be given its new one here.
#pragma once

#include "recorder/tree/recorder.h"

// Call it between a tick and the flush that saves it. Returns false, and leaves `renumbering` empty, unless it was time
// to fold.
bool ht_fold_if_due(struct ht_recorder *recorder, struct ht_renumbering *renumbering);
