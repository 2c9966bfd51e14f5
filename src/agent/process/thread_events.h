// Tells the timers and the recorder of a thread's start, name and end.
#pragma once

#include "base/compiler.h"

// Before the first thread has a record.
bool ht_thread_events_start(void);
