// The log of every allocation and free. A change to the rows and its event are made under one lock, so that replaying
// the log passes through exactly the totals that the ledger did.
#pragma once

#include "agent/core/state.h"

void ht_events_start(void);

// Gives the ledger an empty ring. Needs the gate closed.
bool ht_events_open(void);

HT_INLINE bool ht_events_are_logged(void) {
    return ht_load(ht_agent.slow_flags) & HT_SLOW_EVENTS;
}

// Waits for room, a second at most, and takes the lock, if events are logged. Returns false if recording has been
// abandoned.
bool ht_events_begin(void);

// Logs the event with its time and its thread, and unlocks.
void ht_events_end(enum ht_event_kind kind, uintptr_t address, size_t size, uint32_t row);

// For a thread that jumps out of a hook: unlocks, if it is between ht_events_begin and ht_events_end.
void ht_events_recover(void);
