// One line on a terminal's standard error while snapshots keep the command waiting.
#pragma once

#include "base/compiler.h"

// For ht_record_options.on_snapshot_progress.
void ht_show_snapshot_progress(size_t clones, uint64_t objects, int64_t waited_ns);
