// The earliest moment at which a process can have loaded its Python code. A source file that has changed since then may
// not be the one that is running. These times are Unix times, as those of files are.
#pragma once

#include "recorder/ledger/reader.h"

// For an image that has just arrived. A forked one runs the code that its parent, among the `others`, loaded.
int64_t ht_load_time_of_image(const struct ht_ledger_reader *follower, const ht_ledger_readers *others);

// For a process that was running before it was recorded. `fallback_ns` is returned if /proc does not say.
int64_t ht_load_time_of(int pid, int64_t fallback_ns);
