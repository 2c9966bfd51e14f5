// Writes down how this process and its children end, which only a process and its parent can know.
#pragma once

#include "base/compiler.h"

// Has ht_note_exit called at exit, from the first call on.
void ht_watch_for_exit(void);

// Signals: both are safe. If the process has started a recorder, ht_note_exit waits for its capture.
void ht_note_exit(int status);
void ht_note_reaped(int pid, int wait_status);
