// The state that every hook looks at first.
//
// Rules for all code in src/agent that a hook can reach: no malloc, no loader lock, no change to errno, little stack.
#pragma once

#include <pthread.h>

#include "agent/core/upcalls.h"
#include "arch/arch.h"
#include "arch/frames.h"
#include "ledger/handshake.h"
#include "ledger/ledger.h"

// Whether hooks may touch the agent's tables. See gate.h.
enum ht_gate { HT_GATE_UNSTARTED, HT_GATE_OPEN, HT_GATE_CLOSED, HT_GATE_PAUSED };

// Features that keep every block off the fast path. HT_SLOW_SIZED has one of its own, in api/sized.c, and leaves only
// the samples to the general path.
enum ht_slow_flag { HT_SLOW_MEASURES = 1, HT_SLOW_RESERVOIR = 2, HT_SLOW_EVENTS = 4, HT_SLOW_SIZED = 8 };

enum { HT_FILTER_SIZE = 4 << 20 };

// The kernel zeroes this in a forked child, however the fork was made. The agent's other memory is not inherited at
// all, so nothing else may be touched unless `has_tables` is set.
struct ht_agent {
    // In the order in which they are taken. See lock.h; the first is for session.h.
    _Alignas(HT_MOST_PAGE_BYTES) pthread_mutex_t session_lock;
    uint32_t adapters_lock, ranges_lock, measures_lock, events_lock, timers_lock, lock;

    // Not first in the page: see HT_HOT.
    _Alignas(64) size_t sees_all_sizes; // All ones if every request must take the slow path; else 0.
    bool sees_all_frees;                // Not just those that the filter flags.
    uint8_t has_fast_path;              // The gate is open, every block is counted, and no slow flag is set.
    uint8_t gate;                       // enum ht_gate
    uint8_t level;                      // enum ht_level; 0 while not recording.
    uint8_t slow_flags;                 // enum ht_slow_flag
    uint8_t snapshot_step;              // Not 0 while a snapshot waits for its moment. See snapshot/moments.h.
    uint32_t recording_number;
    int32_t pid;
    bool has_tables, is_abandoned;
    bool is_short_of_memory, has_given_back; // See rlimits.h.
    uint32_t give_back_tries;
    bool clone_lock;                 // See snapshot/clone.c.
    bool has_time_tables, is_timing; // See time/timers.h.

    _Alignas(HT_MOST_PAGE_BYTES) uint8_t filter[HT_FILTER_SIZE]; // See block_table.h.
};

struct ht_tls {
    uint64_t countdown, countdown_rest, random; // See sampler.h.
    struct ht_thread *thread;
    uint32_t recording_number; // Of the recording that the countdown was drawn for.
    // The recursion guard. It is set inside the agent and inside an allocator that the agent has called, so that a
    // request is counted by one layer only and a signal handler never re-enters. Such a thread is called guarded.
    volatile bool is_guarded;
    bool is_sampled; // The request that the thread has entered for.
    bool exited;     // The thread's destructor has run.
};

// Who may stop a recording, and who finishes its capture.
enum ht_ownership {
    HT_OWNED_BY_LAUNCHER, // The process was started to be recorded, and cannot stop.
    HT_OWNED_BY_PROGRAM,  // The recording has no capture, or one that another process will finish.
    HT_OWNED_WITH_RECORDER,
};

// What a forked child inherits.
struct ht_agent_session {
    bool is_recording;
    enum ht_ownership ownership;
    uint64_t reservoir;
    int32_t pid; // Of the last process in which the agent started; 0 in a new program.
    uint64_t forks;
};

// Only as much of the ledger is mapped as is in use. To grow, the file is mapped again, larger, and `base` moves on;
// the earlier views stay valid, and show the same pages.
struct ht_ledger_view {
    struct ht_ledger_header *header;
    char *base;
    void *time; // The part for time, or NULL. It stays mapped until the ledger is reset.
    uint64_t time_bytes;
};

extern HT_HIDDEN struct ht_agent ht_agent;
extern HT_HIDDEN struct ht_agent_session ht_session;
extern HT_HIDDEN struct ht_ledger_view ht_ledger;
extern HT_HIDDEN struct ht_settings ht_settings; // Changed only while the gate is closed.
extern HT_HIDDEN bool ht_stacks_are_off;
extern HT_HIDDEN __thread struct ht_tls ht_tls __attribute__((tls_model("initial-exec")));

// False in a child of vfork, which shares its parent's tables but not its timers, and in a forked child until its agent
// starts.
bool ht_is_agents_process(void);

void ht_ledger_note(enum ht_ledger_note note);

// Sends every hook back to the countdown and the filter, for a gate that is being closed without waiting.
void ht_agent_stop_seeing_all(void);

// Ends recording in this process for good, and tells the recorder why.
void ht_agent_abandon(enum ht_ledger_note reason);

// While the gate is open: false if only time is recorded.
HT_INLINE bool ht_blocks_are_wanted(void) {
    return !ht_settings.skips_memory || ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES;
}

HT_INLINE void ht_set_guard(bool is_guarded) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    ht_tls.is_guarded = is_guarded;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// Sets the guard, and returns what to give to ht_set_guard afterwards.
HT_INLINE bool ht_guard(void) {
    bool was_guarded = ht_tls.is_guarded;
    ht_set_guard(true);
    return was_guarded;
}
