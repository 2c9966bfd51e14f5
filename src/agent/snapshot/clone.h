// Takes a snapshot: a copy-on-write clone of the process, which walks the heap for the recorder (ledger/snapshot.h).
//
// The program sees none of it. A helper that shares the program's memory closes its own copies of the descriptors,
// forks the clone with a bare system call and exits, so no fork handler runs and the clone is an orphan. Where an
// orphan would come back to the program, the clone stays its child instead: one that sends no signal, and that wait()
// skips.
#pragma once

#include "ledger/handshake.h"

struct ht_snapshot_request {
    struct ht_settings settings; // Of the recorder that is to get the snapshot.
    enum ht_snapshot_cause cause;
    int64_t earlier_bytes;       // As in the snapshot's header. Used only if the process is being recorded.
    uint64_t id;                 // As in the snapshot's header.
    uintptr_t interrupted_stack; // For an injected call: the thread's own stack, from its saved registers.
};

// Returns 0 once the clone exists, or else a refusal. The thread is guarded, holds none of the agent's locks, and
// `is_inside` the gate unless nothing is recorded. Making sure that Python is consistent is up to the caller.
int ht_clone_for_snapshot(const struct ht_snapshot_request *request, bool is_inside);

// Reaps the clones that have stayed children and have ended. Returns whether none is left.
bool ht_clones_reap_ended(void);

// Waits for them all, and kills those that take over a minute. For a process that is about to exit, or to stop
// recording: its clones would otherwise die with it, or be handed to another process of the program's.
void ht_clones_await(void);

// Whether the kernel hands this process the orphans among its descendants.
bool ht_adopts_orphans(void);

// Resident, and not of any file.
int64_t ht_own_private_bytes(void);
