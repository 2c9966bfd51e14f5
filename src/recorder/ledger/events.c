#include "recorder/ledger/events.h"

#include "base/clock.h"
#include "base/units.h"

// The agent gets its room back in steps of this many events.
enum { STRIDE = 4096 };

// Events go on coming after the recorder has read the clock. Any later time is from a faked clock.
#define CLOCK_SLACK_NS HT_SECOND

static struct ht_interner *interner_of(const struct ht_ledger_ring *ring) {
    return ring->rows->stacks.interner;
}

static bool is_log_open(const struct ht_ledger_ring *ring) {
    return ht_capture_run(interner_of(ring)->capture)->log == HT_LOG_WHOLE;
}

// Refreshing the map may move it.
static struct ht_ledger_events *shared_part(const struct ht_ledger_ring *ring) {
    return (struct ht_ledger_events *)((char *)ring->map->memory.header + ring->offset);
}

static bool find(struct ht_ledger_ring *ring) {
    const struct ht_ledger_memory *memory = &ring->map->memory;
    // Acquire, with the release of `events` in the agent's events.c: the ring is set up.
    uint64_t offset = ring->offset ? 0 : (uint64_t)ht_acquire(memory->header->events) * HT_LEDGER_WORD;
    if (offset >= memory->records_offset) {
        ht_ledger_map_refresh(ring->map);
        ring->offset = offset + sizeof(struct ht_ledger_events) <= memory->used_bytes ? offset : 0;
    }
    return ring->offset;
}

static void close_ring(struct ht_ledger_ring *ring) {
    if (!ring->is_closed && find(ring)) {
        ht_store(shared_part(ring)->is_closed, 1); // Relaxed: the flag publishes nothing.
        ring->is_closed = true;
    }
}

void ht_ledger_ring_deinit(struct ht_ledger_ring *ring) {
    if (ht_capture_run(interner_of(ring)->capture)->log)
        close_ring(ring);
    ht_vector_free(&ring->batch);
}

static void cut_log(const struct ht_ledger_ring *ring, int64_t time_ns, const char *cause) {
    if (is_log_open(ring))
        ht_interner_warn(interner_of(ring), "the event log ends at %s, and the rest of the capture goes on: %s",
                         ht_duration_label(time_ns).text, cause);
    ht_capture_run(interner_of(ring)->capture)->log = HT_LOG_CUT;
}

static void write_batch(struct ht_ledger_ring *ring) {
    struct ht_error error;
    if (ring->batch.count && is_log_open(ring) && !ht_writer_log(interner_of(ring)->writer, &ring->batch, &error))
        cut_log(ring, ring->batch.items[0].time_ns, error.message);
    ring->batch.count = 0;
}

static uint32_t row_of(struct ht_ledger_ring *ring, uint32_t id) {
    struct ht_known_id *known = &ring->recent_rows[id % HT_COUNT(ring->recent_rows)];
    if (ht_unlikely(known->in_ledger != id))
        *known = (struct ht_known_id){id, ht_ledger_rows_find(ring->rows, id)};
    return known->in_capture;
}

static uint32_t thread_of(struct ht_ledger_ring *ring, uint16_t slot) {
    if (ht_unlikely(ring->thread.in_ledger != slot)) {
        bool is_slot = slot && slot < HT_LEDGER_SLOTS;
        ring->thread = (struct ht_known_id){slot, is_slot ? ht_ledger_stacks_thread(&ring->rows->stacks, slot) : 0};
    }
    return ring->thread.in_capture;
}

// Times are kept from falling, which the format relies on.
static void take(struct ht_ledger_ring *ring, struct ht_ledger_event found, int64_t latest_ns) {
    if (found.kind >= HT_EVENT_KIND_COUNT)
        return;
    int64_t time_ns = ht_min(ht_minus(found.time_ns, ring->origin_ns), latest_ns);
    ring->time_ns = ht_max(ring->time_ns, time_ns);
    struct ht_event *event = &ring->batch.items[ring->batch.count++];
    *event = (struct ht_event){.time_ns = ring->time_ns, .image = ring->rows->image, .kind = found.kind};
    if (found.kind == HT_EVENT_END)
        return;
    event->address = found.address;
    event->size = found.size;
    event->row = row_of(ring, found.row);
    event->thread = thread_of(ring, found.slot);
}

static void take_until(struct ht_ledger_ring *ring, uint64_t written, int64_t now_ns) {
    struct ht_ledger_events *shared = shared_part(ring);
    size_t batch_events = ht_writer_batch_events(interner_of(ring)->writer);
    while (ring->taken != written) {
        uint64_t count = ht_min(ht_min(written - ring->taken, (uint64_t)STRIDE), batch_events - ring->batch.count);
        ht_vector_reserve(&ring->batch, ring->batch.count + count);
        for (; count; count--)
            take(ring, shared->ring[ring->taken++ % HT_LEDGER_EVENTS], now_ns + CLOCK_SLACK_NS);
        // Release, with the acquire of `taken` in the agent's events.c: we have copied the events before it overwrites
        // them.
        ht_release(shared->taken, ring->taken);
        if (ring->batch.count == batch_events)
            write_batch(ring);
    }
}

size_t ht_ledger_ring_drain(struct ht_ledger_ring *ring, int64_t now_ns) {
    if (!ht_capture_run(interner_of(ring)->capture)->log || !find(ring))
        return 0;
    // Acquires, with the releases in the agent's events.c: all events before the overflow, and up to `written`, are
    // whole.
    bool has_overflowed = ht_acquire(shared_part(ring)->has_overflowed);
    uint64_t written = ht_acquire(shared_part(ring)->written), count = written - ring->taken;
    if (count > HT_LEDGER_EVENTS) {
        write_batch(ring);
        cut_log(ring, ring->time_ns, "a process has overwritten its ledger");
    }
    if (!is_log_open(ring)) {
        close_ring(ring);
        return 0;
    }
    // After reading `written`, so that the map covers the rows of those events.
    ht_ledger_map_refresh(ring->map);
    take_until(ring, written, now_ns);
    if (has_overflowed) {
        write_batch(ring);
        cut_log(ring, ring->time_ns, "the recorder was stopped or could not write, and kept a process waiting for 1 s");
    }
    return count;
}

void ht_ledger_ring_flush(struct ht_ledger_ring *ring, int64_t now_ns) {
    ht_ledger_ring_drain(ring, now_ns);
    // Of many processes, only the busy ones keep room for a batch.
    bool is_idle = !ring->batch.count;
    write_batch(ring);
    if (is_idle)
        ht_vector_free(&ring->batch);
}
