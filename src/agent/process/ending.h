// Writes down how this process and its children end, which only a process and its parent can know.
#pragma once

#include <stdint.h>

#include "base/compiler.h"

// Has ht_note_exit called at exit, from the first call on.
void ht_watch_for_exit(void);

// Signals: both are safe. If the process has started a recorder, ht_note_exit waits for its capture.
void ht_note_exit(int status);
void ht_note_reaped(int pid, int wait_status);

// Has the recorder look at resident memory one last time, while the process still has it. From inside the gate. It
// waits only if memory has changed much since the recorder last looked, and then briefly. `resident_bytes` is 0 if the
// caller does not know it.
void ht_rss_scan_ask(int64_t resident_bytes);
