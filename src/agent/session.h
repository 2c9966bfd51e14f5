// Recordings, of which a process may make one after another, and the tables that they share.
//
// The tables of stacks, rows and threads are made once and last as long as the process, so a stack's id and everything
// that is cached about it stay good from one recording to the next. Only the counts start afresh.
//
// All of this needs ht_agent.session_lock, or that the agent is just waking, and a busy thread.
#pragma once

#include "agent/core/state.h"

// Who may stop a recording, and who finishes its capture.
enum ht_ownership {
    HT_OWNED_BY_LAUNCHER, // The process was started to be recorded, and cannot stop.
    HT_OWNED_BY_PROGRAM,  // It has no capture, or one that another process will finish.
    HT_OWNED_WITH_RECORDER,
};

// What a forked child inherits.
struct ht_agent_session {
    bool is_recording;
    enum ht_ownership ownership;
    uint64_t reservoir;
    int32_t pid; // Of the last process in which the agent woke; 0 in a new program.
    uint64_t forks;
};

extern HT_HIDDEN struct ht_agent_session ht_session;
extern HT_HIDDEN const struct ht_settings ht_default_settings;

// `parent_pid` is not 0 in a forked child. Returns false if the system refused something; nothing is recorded then.
bool ht_session_start(const struct ht_settings *settings, enum ht_ownership ownership, uint64_t reservoir,
                      int32_t parent_pid);

// Leaves the ledger final and readable.
void ht_session_stop(void);

// Makes the tables without recording, if there are none.
bool ht_session_require_tables(void);

// Opens or closes the gate, and tells the hooks what they must see, after ht_agent.level or .extras has changed.
void ht_session_apply(void);
