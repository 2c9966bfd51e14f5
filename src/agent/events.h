// The log of every allocation and free. A change to the rows and its event are made under one lock, so that replaying
// the log passes through exactly the totals that the ledger did.
#pragma once

#include "agent/agent.h"

void ht_events_start(void);

// Gives the ledger an empty ring. Needs the gate closed.
bool ht_events_open(void);

// Waits for room and takes the lock, if events are logged. Returns false if recording has been abandoned.
bool ht_events_begin(void);

// Gives the event its time and its thread, logs it, and unlocks.
void ht_events_end(struct ht_ledger_event event);
