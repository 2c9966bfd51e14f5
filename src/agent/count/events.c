#include "agent/count/events.h"

#include "agent/core/clock.h"
#include "agent/core/lock.h"
#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/threads/thread.h"

static uint32_t ring_id;

// The agent's own counts, since a stray write may have changed the ledger's.
static uint64_t written, known_taken;
static bool is_closed;

// The recorder that kept us waiting. Its whole log ends there, so a fork, which inherits this, need not wait again.
static uint64_t stalled_socket_id;

void ht_events_start(void) {
    ring_id = 0;
}

bool ht_events_open(void) {
    if (!ring_id && ht_lock()) {
        ring_id = ht_ledger_take_record(sizeof(struct ht_ledger_events), HT_ROOM_GUARANTEED);
        ht_unlock();
    }
    if (!ring_id)
        return false;
    written = known_taken = 0;
    is_closed = stalled_socket_id && stalled_socket_id == ht_settings.socket_id;
    struct ht_ledger_events *events = memset(ht_ledger_record(ring_id), 0, offsetof(struct ht_ledger_events, ring));
    events->has_overflowed = is_closed;
    // Release, with the acquire in recorder/ledger/events.c: the ring is empty.
    ht_release(ht_ledger.header->events, ring_id);
    return true;
}

// Threads wait before they take the lock, so the ring keeps room for one event from each.
static bool has_room(void) {
    // Acquire, with the release in wait_for_room.
    uint64_t taken = ht_acquire(known_taken);
    return ht_load(is_closed) || ht_load(written) - taken < HT_LEDGER_EVENTS - HT_LEDGER_SLOTS;
}

// A recorder that gives no room for a second is stopped or stuck, and the log then ends.
static HT_NOINLINE void wait_for_room(void) {
    enum { NAP_US = 100, NAPS_BETWEEN_CHECKS = 500 };
    struct ht_ledger_events *events = ht_ledger_record(ring_id);
    struct ht_stopwatch stopwatch = {0};
    for (unsigned naps = 1;; naps++) {
        // Acquire, with the recorder's release, and release, with has_room: the events that are taken have been copied.
        ht_release(known_taken, ht_acquire(events->taken));
        if (ht_load(events->is_closed) || (naps % NAPS_BETWEEN_CHECKS == 0 && !ht_recorder_is_there()))
            ht_store(is_closed, true);
        if (has_room())
            return;
        if (ht_stopwatch_read(&stopwatch) >= HT_SECOND) {
            ht_store(is_closed, true);
            ht_store(stalled_socket_id, ht_settings.socket_id);
            // Release, with the acquire in ht_ledger_ring_drain: the recorder finds the events that came before.
            ht_release(events->has_overflowed, true);
            return;
        }
        ht_nap(NAP_US);
    }
}

// Every call takes this lock, so it is one that a plain store releases. Waiters therefore have to poll.
// Its word is the holder's slot. The exchange here pairs with the releases in ht_events_end and ht_events_recover.
static bool try_to_lock(void) {
    uint32_t nobody = 0;
    return !ht_load(ht_agent.events_lock) && ht_compare_exchange(ht_agent.events_lock, &nobody, ht_tls.thread->slot);
}

static HT_NOINLINE bool wait_for_lock(void) {
    enum { SPINS = 1000, NAP_US = 50, MOST_NAPS = 100000 };
    for (unsigned tries = 0; !try_to_lock(); tries++) {
        if (tries == SPINS + MOST_NAPS)
            ht_agent_abandon(HT_NOTE_STUCK_LOCK);
        if (ht_load(ht_agent.is_abandoned))
            return false;
        if (tries >= SPINS)
            ht_nap(NAP_US);
    }
    return true;
}

bool ht_events_begin(void) {
    if (!ht_events_are_logged())
        return true;
    if (ht_unlikely(!has_room()))
        wait_for_room();
    // A thread that has only freed so far needs a slot for its name.
    return (ht_tls.thread->slot || ht_upcall_prepare_thread()) && (try_to_lock() || wait_for_lock());
}

// The precise clock would cost many times the rest of an event. It is read for every 256th, and after each tick of the
// kernel's coarse clock.
static int64_t event_time_ns(void) {
    static int64_t coarse_ns, precise_ns;
    int64_t coarse_now_ns = ht_coarse_now_ns();
    if (written % 256 == 0 || coarse_now_ns != coarse_ns)
        precise_ns = ht_precise_now_ns();
    coarse_ns = coarse_now_ns;
    return precise_ns;
}

void ht_events_end(enum ht_event_kind kind, uintptr_t address, size_t size, uint32_t row) {
    enum { PREFETCH_AHEAD = 16 };
    if (!ht_events_are_logged())
        return;
    HT_ASSERT(ht_load(ht_agent.events_lock) == ht_tls.thread->slot);
    if (!ht_load(is_closed)) {
        struct ht_ledger_events *events = ht_ledger_record(ring_id);
        __builtin_prefetch(&events->ring[(written + PREFETCH_AHEAD) % HT_LEDGER_EVENTS], 1);
        events->ring[written % HT_LEDGER_EVENTS] =
            (struct ht_ledger_event){event_time_ns(), address, size, row, ht_tls.thread->slot, (uint16_t)kind};
        ht_store(written, written + 1);
        // Release, with the acquire in ht_ledger_ring_drain: the event is whole.
        ht_release(events->written, written);
    }
    ht_release(ht_agent.events_lock, 0);
}

void ht_events_recover(void) {
    if (ht_tls.thread->slot && ht_load(ht_agent.events_lock) == ht_tls.thread->slot)
        ht_release(ht_agent.events_lock, 0);
}
