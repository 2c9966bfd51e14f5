// Recordings, of which a process may make one after another, and the tables that they share.
//
// The tables of stacks, rows and threads are made once and last as long as the process, so a stack's id and everything
// that is cached about it stay good from one recording to the next. Only the counts start afresh.
//
// All of this needs ht_agent.session_lock, or that the agent is just starting, and a guarded thread.
#pragma once

#include "agent/core/state.h"

extern HT_HIDDEN const struct ht_settings ht_default_settings;

// `parent_pid` is not 0 in a forked child. Returns false if the system refused something; nothing is recorded then.
bool ht_session_start(const struct ht_settings *settings, enum ht_ownership ownership, uint64_t reservoir,
                      int32_t parent_pid);

// Leaves the ledger final and readable.
void ht_session_stop(void);

// Stops a recording that `heaptide attach` started, if its recorder has gone.
void ht_session_stop_if_orphaned(void);

// Makes the tables without recording, if there are none.
bool ht_session_require_tables(void);

// Opens or closes the gate, and tells the hooks what they must see, after ht_agent.level or .slow_flags has changed.
void ht_session_apply(void);

// Begins a call from the program or from `heaptide attach`, and needs no lock.
// Until the end of the scope, the thread is guarded and cannot be cancelled. errno is then put back.
struct ht_outside_call {
    bool was_guarded;
    int cancel_state, saved_errno;
};

struct ht_outside_call ht_outside_call_begin(void);
void ht_outside_call_end(const struct ht_outside_call *scope);

#define HT_OUTSIDE_CALL()                                                                                              \
    __attribute__((cleanup(ht_outside_call_end), unused)) const struct ht_outside_call ht_outside_call =               \
        ht_outside_call_begin()
