#include "recorder/tree/tree_peak.h"

// A moment between the last tick and this one.
struct moment {
    int64_t time_ns;
    uint32_t leader; // The image that was at its own peak, or 0.
    bool is_nearer_last_tick;
    int64_t bytes;
};

static bool was_running(const struct ht_ledger_reader *reader, int64_t time_ns) {
    return reader->start_ns <= time_ns && time_ns < reader->end_ns;
}

// The last tick is out of date for a process that had reached a new peak by the moment. And this tick says little of
// one that has gone since, which may have freed everything on its way out.
static bool is_taken_at_last_tick(const struct moment *moment, const struct ht_ledger_reader *reader) {
    bool had_grown = reader->rows.peak_bytes > reader->last_peak_bytes && reader->peak_ns <= moment->time_ns;
    bool has_shrunk = reader->last_live_bytes > ht_ledger_reader_live_bytes(reader);
    return (moment->is_nearer_last_tick && (!had_grown || has_shrunk)) ||
           (ht_ledger_reader_has_gone(reader) && has_shrunk);
}

static int64_t bytes_at(const struct moment *moment, const ht_ledger_readers *readers) {
    int64_t bytes = 0;
    ht_each_reader (reader, readers) {
        if (reader->rows.image == moment->leader)
            bytes = ht_plus(bytes, reader->rows.peak_bytes);
        else if (was_running(reader, moment->time_ns))
            bytes = ht_plus(bytes, is_taken_at_last_tick(moment, reader) ? reader->last_live_bytes
                                                                         : ht_ledger_reader_live_bytes(reader));
    }
    return bytes;
}

static void set_tree_peak(struct ht_pending *pending, uint32_t id, struct ht_tally at_peak) {
    struct ht_row *row = &pending->capture->rows.items[id];
    if (ht_tally_equals(row->tree_peak, at_peak))
        return;
    struct ht_run *run = ht_capture_run(pending->capture);
    run->peak_bytes = ht_plus(run->peak_bytes, ht_minus(at_peak.bytes, row->tree_peak.bytes));
    row->tree_peak = at_peak;
    ht_writer_touch(pending->writer, HT_TABLE_ROWS, id);
}

static void mark(struct ht_pending *pending, const ht_ledger_readers *readers, const struct moment *moment) {
    enum { AT_LAST_TICK = 1, AT_THIS_TICK };
    ht_auto_map struct ht_map running = {0};
    ht_each_reader (reader, readers)
        if (was_running(reader, moment->time_ns))
            *ht_map_insert(&running, reader->rows.image) =
                is_taken_at_last_tick(moment, reader) ? AT_LAST_TICK : AT_THIS_TICK;
    ht_vector_each (id, &pending->unsettled) {
        const struct ht_row *row = &pending->capture->rows.items[*id];
        struct ht_tally live = ht_pending_live(pending, *id), at_peak = {0};
        if (row->image == moment->leader)
            at_peak = row->peak;
        else if (ht_map_get(&running, row->image))
            at_peak = ht_map_get(&running, row->image) == AT_LAST_TICK ? row->live : live;
        set_tree_peak(pending, *id, at_peak);
        bool has_left = pending->capture->images.items[row->image].left_early;
        bool is_settled = ht_tally_equals(at_peak, live) && (has_left || ht_tally_equals(row->peak, live));
        pending->rows.items[*id].is_unsettled = !is_settled;
    }
    ht_vector_keep(id, &pending->unsettled, pending->rows.items[*id].is_unsettled);
    ht_capture_run(pending->capture)->peak_ns = moment->time_ns;
}

static void refine_leader(struct ht_pending *pending, uint32_t leader) {
    ht_vector_each (change, &pending->changes)
        if (pending->capture->rows.items[change->row].image == leader)
            set_tree_peak(pending, change->row, pending->capture->rows.items[change->row].peak);
}

int64_t ht_tree_peak_update(struct ht_tree_peak *peak, struct ht_pending *pending, const ht_ledger_readers *readers,
                            int64_t last_tick_ns, int64_t now_ns) {
    struct moment best = {.time_ns = now_ns};
    best.bytes = bytes_at(&best, readers);
    ht_each_reader (reader, readers) {
        if (reader->rows.peak_bytes <= reader->last_peak_bytes)
            continue;
        if (reader->rows.image == peak->leader)
            peak->leader = 0;
        int64_t time_ns = reader->peak_ns;
        struct moment own = {time_ns, reader->rows.image, time_ns - last_tick_ns < now_ns - time_ns};
        own.bytes = bytes_at(&own, readers);
        best = own.bytes >= best.bytes ? own : best;
    }
    if (best.bytes > peak->bytes) {
        *peak = (struct ht_tree_peak){best.bytes, best.leader};
        mark(pending, readers, &best);
    } else if (peak->leader) {
        refine_leader(pending, peak->leader);
    }
    return best.bytes;
}
