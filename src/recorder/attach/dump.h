// Reads where a process's threads and tasks are now, without entering it.
#pragma once

#include "base/error.h"
#include "capture/dump.h"

// Call ht_dump_deinit even after a failure.
bool ht_dump_process(struct ht_dump *dump, int pid, bool reads_source, struct ht_error *error);
