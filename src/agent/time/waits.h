// Tells the recorder what it needs to read this process's waiting threads from outside. See ledger/waits.h.
// Unless waits are sampled, all of this does nothing.
#pragma once

#include "agent/threads/thread.h"
#include "stack/python_layout.h"

// Once a recording has its ledger. Publishes an event for the calling thread too.
void ht_waits_start(void);

// `runtime` is _PyRuntime.
void ht_waits_note_interpreter(const struct ht_python_layout *layout, const void *runtime, size_t runtime_bytes);

enum ht_thread_moment { HT_THREAD_GOES_ON, HT_THREAD_ENDS };

// Of the calling thread, which has a record and may write the ledger: when it begins, has a new slot, or ends.
void ht_waits_publish(enum ht_thread_moment moment);
