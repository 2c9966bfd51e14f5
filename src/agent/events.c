#include "agent/events.h"

#include "agent/recorder_link.h"
#include "agent/system.h"
#include "agent/thread.h"
#include "base/clock.h"

static uint32_t ring_id;

// Ours are the true ones. A stray write may have changed the ledger's.
static uint64_t written, known_taken;
static bool is_closed;

void ht_events_start(void) {
    ring_id = 0;
}

bool ht_events_open(void) {
    if (!ring_id && ht_lock()) {
        ring_id = ht_ledger_take_record(sizeof(struct ht_ledger_events), HT_CLAIM_PROMISED);
        ht_unlock();
    }
    if (!ring_id)
        return false;
    written = known_taken = 0;
    is_closed = false;
    memset(ht_ledger_record(ring_id), 0, offsetof(struct ht_ledger_events, ring));
    ht_release(ht_ledger.header->events, ring_id);
    return true;
}

// Threads wait before they take the lock, so the ring keeps room for one event from each.
static bool has_room(void) {
    uint64_t taken = ht_acquire(known_taken);
    return ht_load(is_closed) || ht_load(written) - taken < HT_LEDGER_EVENTS - HT_LEDGER_SLOTS;
}

static HT_NOINLINE void wait_for_room(void) {
    enum { NAP_US = 100, NAPS_BETWEEN_CHECKS = 500 };
    const struct ht_ledger_events *events = ht_ledger_record(ring_id);
    for (unsigned naps = 1;; naps++) {
        ht_release(known_taken, ht_acquire(events->taken));
        if (ht_load(events->is_closed) || (naps % NAPS_BETWEEN_CHECKS == 0 && !ht_recorder_is_there()))
            ht_store(is_closed, true);
        if (has_room())
            return;
        ht_nap(NAP_US);
    }
}

bool ht_events_begin(void) {
    if (!(ht_load(ht_agent.extras) & HT_EXTRA_EVENTS))
        return true;
    if (!has_room())
        wait_for_room();
    // A thread that has only freed so far needs a slot for its name.
    return (ht_tls.thread->slot || ht_thread_prepare()) && ht_lock_at(&ht_agent.events_lock);
}

void ht_events_end(struct ht_ledger_event event) {
    if (!(ht_load(ht_agent.extras) & HT_EXTRA_EVENTS))
        return;
    if (!ht_load(is_closed)) {
        struct ht_ledger_events *events = ht_ledger_record(ring_id);
        event.time_ns = ht_now_ns();
        event.slot = ht_tls.thread->slot;
        events->ring[written % HT_LEDGER_EVENTS] = event;
        ht_store(written, written + 1);
        ht_release(events->written, written);
    }
    ht_unlock_at(&ht_agent.events_lock);
}
