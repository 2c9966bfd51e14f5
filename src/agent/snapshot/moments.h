// When a process takes its snapshots: at new heights, at its end, and when it is asked.
//
// A block's holder lets go of it before it is freed, so a height has to be caught on the way up. The heap must have
// grown by a tenth since the last snapshot, or by less after a rest that keeps the cost in the same proportion. The
// snapshot is then due, and the fast path is closed until some thread gets to a step at which Python is consistent.
#pragma once

#include "agent/snapshot/clone.h"

// For each new recording.
void ht_snapshots_start(void);

// From inside the gate. Only the first call of a recording takes a snapshot.
void ht_snapshot_at_end(void);

// These three are for a guarded thread outside the gate, whether or not the process is being recorded. They return 0 or
// a refusal. An injected call holds the loader's lock.

// For a call of the program's own, where it is safe to wait for the GIL.
int ht_snapshot_here(const struct ht_snapshot_request *request);

// For an injected call: leaves the snapshot to Python, which takes it at its next instruction. Only the main thread
// will, unless the interrupted one `was_waiting` in a system call.
int ht_snapshot_soon(const struct ht_snapshot_request *request, bool was_waiting);

// For an injected call, after that has had its time: takes the snapshot now, unless it has been taken.
// Returns HT_REFUSED_FOR_NOW if it must be called again, because Python is collecting.
int ht_snapshot_at_last(const struct ht_snapshot_request *request);
