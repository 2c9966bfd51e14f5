// One CPU-time timer for each thread. A sample stands for all the time that its thread has used since the one before,
// and what is left when the thread or the recording ends goes to the thread's start routine, under [not sampled].
//
// Unless ht_agent.is_timing is set, all but the first do nothing. The caller is guarded.
#pragma once

#include "agent/threads/thread.h"

// For every thread there is, if the ledger has a part for time. Returns false if there is no memory.
bool ht_timers_start(void);

// Afterwards no handler touches the ledger, unless recording has been abandoned.
void ht_timers_stop(void);

// For the calling thread. One that `is_new` has been charged nothing so far.
void ht_timers_begin_thread(bool is_new);
void ht_timers_end_thread(void);

// For a program that has started recording itself, once its interpreter has been found.
void ht_timers_name_threads(void);

// The last thing that a thread does for `heaptide attach`, which has blocked our signals. It keeps them from coming
// when the thread resumes, since that would end the wait that it was in. It works after ht_timers_stop too.
void ht_timers_spare_injected_thread(void);

// For a thread that has been made without pthread_create.
void ht_timers_adopt(int tid);

// Charges what every thread has used since its last sample. It may be called in a signal handler.
void ht_timers_flush(void);
