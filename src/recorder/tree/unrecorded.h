// Finds the run's processes that have no ledger, so that the user is told of what the figures leave out.
// They are found by looking at each tick, so one that lives for less than two ticks goes unnoticed.
#pragma once

#include "exec/executable.h"
#include "names/interner.h"

struct ht_unrecorded {
    struct ht_interner *interner;
    const char *exec_cause; // Why the recording follows no new program, or NULL if it does.
    uint64_t socket_id;     // Of the recording's settings.
    int newest_pid;         // 0 not to look for new processes.
    HT_VECTOR(struct ht_candidate) candidates;
    uint64_t warned_count;
};

// A process of the run that has no ledger at the moment. It may be about to send one.
void ht_unrecorded_watch(struct ht_unrecorded *unrecorded, int pid);

// Warns of a process that could not be attached to. `cause` must last until ht_unrecorded_finish.
void ht_unrecorded_note_refusal(struct ht_unrecorded *unrecorded, int pid, const char *cause);

// For when its ledger has come.
void ht_unrecorded_clear(struct ht_unrecorded *unrecorded, int pid);

// `has_ledger` says whether a process is being recorded.
void ht_unrecorded_look(struct ht_unrecorded *unrecorded, bool has_ledger(const void *context, int pid),
                        const void *context);

void ht_unrecorded_warn(struct ht_unrecorded *unrecorded, int pid, uint32_t command, int64_t resident_bytes,
                        enum ht_executable kind);

// Warns of those that remain, and frees the list.
void ht_unrecorded_finish(struct ht_unrecorded *unrecorded);
