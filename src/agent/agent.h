// The state that every hook looks at first, and the agent's life: it starts at the first allocation or in its
// constructor, starts afresh in a forked child, and stops for good if it runs into trouble.
//
// Rules for all code in src/agent: no malloc, no loader lock, no change to errno, little stack.
#pragma once

#include "arch/arch.h"
#include "ledger/handshake.h"

// Beside the levels of enum ht_level.
enum { HT_UNSTARTED = 0, HT_DORMANT = -1, HT_STARTING = -2 };

enum { HT_FILTER_SIZE = 4 << 20, HT_FIRST_PAGES_BYTES = 2 << 20 };

// The kernel zeroes this in a forked child, however the fork was made. The agent's other memory is not inherited at
// all, so nothing else may be touched while `level` is HT_UNSTARTED.
struct ht_agent {
    _Alignas(HT_PAGE_SIZE) int level;
    bool has_shadow;            // Every free must be looked up, not just those that the filter flags.
    uint32_t lock, ranges_lock; // See system.h.
    int32_t pid;
    _Alignas(HT_PAGE_SIZE) uint8_t filter[HT_FILTER_SIZE]; // See block_table.h.
    char first_pages[HT_FIRST_PAGES_BYTES];                // See pages.h.
};

struct ht_tls {
    uint64_t countdown, countdown_rest, random; // See sampler.h.
    struct ht_thread *thread;
    // Set inside the agent and inside an allocator that it has called, so that a request is counted by one layer only
    // and a signal handler never re-enters.
    volatile bool busy;
    bool exited; // The thread's destructor has run.
};

extern HT_HIDDEN struct ht_agent ht_agent;
extern HT_HIDDEN struct ht_settings ht_settings;
extern HT_HIDDEN __thread struct ht_tls ht_tls __attribute__((tls_model("initial-exec")));

// What the hook passes down so that the stack can start at the hook's caller.
#define HT_CALLER() __builtin_frame_address(0)

// Starts the agent if it is due to start. Returns whether it records.
bool ht_agent_start(void);

// Ends recording in this process, and tells the recorder why.
void ht_agent_abandon(enum ht_ledger_note reason);

HT_INLINE void ht_set_busy(bool busy) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    ht_tls.busy = busy;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// Returns false if this call is not to be recorded. Otherwise the caller must call ht_leave.
HT_INLINE bool ht_enter(void) {
    if (ht_unlikely(ht_tls.busy) || (ht_unlikely(ht_load(ht_agent.level) <= HT_UNSTARTED) && !ht_agent_start()))
        return false;
    ht_set_busy(true);
    return true;
}

HT_INLINE void ht_leave(void) {
    ht_set_busy(false);
}
