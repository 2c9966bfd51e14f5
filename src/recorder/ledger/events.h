// Empties the ring of one ledger into the capture's event log. Any byte of the ring may be garbage.
#pragma once

#include "recorder/ledger/map.h"
#include "recorder/ledger/rows.h"

struct ht_ledger_ring {
    struct ht_ledger_map *map;
    struct ht_ledger_rows *rows;
    int64_t origin_ns; // As in the recorder.

    uint64_t offset; // 0 until the agent has made its ring.
    uint64_t taken;
    bool is_closed;
    int64_t time_ns; // Of the last event.
    ht_events batch; // Taken, and not yet written.

    // The capture's ids for the ledger's, since nearly every event has a recent row and the last one's thread.
    struct ht_known_id {
        uint32_t in_ledger, in_capture;
    } thread, recent_rows[256];
};

// Closes the ring, so that a process that goes on never waits for it.
void ht_ledger_ring_deinit(struct ht_ledger_ring *ring);

// Takes what is in the ring, and returns how many events that was. Once the log has ended it closes the ring instead.
size_t ht_ledger_ring_drain(struct ht_ledger_ring *ring, int64_t now_ns);

// Drains, and writes what has been taken even if that is less than a batch.
void ht_ledger_ring_flush(struct ht_ledger_ring *ring, int64_t now_ns);
