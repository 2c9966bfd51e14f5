#include "recorder/tree/folds.h"

#include "base/clock.h"
#include "capture/folding.h"
#include "capture/process_ranks.h"

// Folding waits for the most ended processes, or for the least if they have the most rows. It then leaves some apart,
// in the same way.
static const struct quota {
    size_t least_processes, most_processes, most_rows;
} due = {100, 1000, 100000}, apart = {24, 250, 40000};

enum { MOST_FOLDS = 24 };

// For this long after a process has ended, its parent may yet say how.
#define REAPING_NS (2 * HT_SECOND)

static bool is_within(const struct quota *quota, size_t processes, size_t rows) {
    return processes <= quota->least_processes || (processes <= quota->most_processes && rows <= quota->most_rows);
}

// The caller frees it.
static bool *ended_processes(const struct ht_recorder *recorder, const struct ht_pins *pins) {
    const struct ht_capture *capture = recorder->capture;
    const struct ht_run *run = ht_capture_run(capture);
    bool *has_ended = ht_new(bool, capture->processes.count);
    for (size_t id = pins->processes; id < capture->processes.count; id++) {
        const struct ht_process *process = &capture->processes.items[id];
        has_ended[id] = process->end_ns && (process->ending || run->duration_ns - process->end_ns > REAPING_NS);
    }
    has_ended[run->first_process] = false;
    ht_each_reader (reader, &recorder->readers)
        has_ended[reader->process] = false;
    ht_vector_each (reaping, &recorder->processes.reapings)
        has_ended[reaping->reaper] = false;
    ht_vector_each (clone, &recorder->snapshots.clones)
        has_ended[capture->images.items[(*clone)->image].process] = false;
    return has_ended;
}

// Leaves marked only those that are to be folded now, and returns whether there are any.
static bool choose(const struct ht_capture *capture, bool *is_marked) {
    size_t count = 0, rows = 0;
    for (size_t id = 1; id < capture->processes.count; id++)
        count += is_marked[id] && !capture->processes.items[id].folded_count;
    if (is_within(&due, count, capture->rows.count))
        return false;
    ht_auto_free size_t *row_counts = ht_new(size_t, capture->processes.count);
    ht_vector_each (row, &capture->rows) {
        uint32_t process = capture->images.items[row->image].process;
        row_counts[process]++;
        rows += is_marked[process] && !capture->processes.items[process].folded_count;
    }
    if (is_within(&due, count, rows))
        return false;
    ht_auto_vector ht_ids ranked = ht_rank_processes(capture, is_marked);
    count = rows = 0;
    ht_vector_each (id, &ranked)
        is_marked[*id] = !is_within(&apart, ++count, rows += row_counts[*id]);
    return true;
}

// A notebook knows its cells by strings that no symbol may have yet. The caller frees the vector.
static ht_ids held_strings(const struct ht_interner *interner) {
    const struct ht_map *cells = &interner->notebook.ids;
    ht_ids strings = {0};
    for (size_t i = 0; i < cells->capacity; i++)
        if (cells->entries[i].id)
            ht_vector_push(&strings, (uint32_t)cells->entries[i].key);
    return strings;
}

bool ht_fold_if_due(struct ht_recorder *recorder, struct ht_renumbering *renumbering) {
    struct ht_capture *capture = recorder->capture;
    if (is_within(&due, capture->processes.count, capture->rows.count) &&
        capture->images.count <= due.least_processes + capture->processes.count)
        return false;
    struct ht_pins pins = ht_writer_pins(recorder->interner.writer);
    ht_auto_free bool *is_marked = ended_processes(recorder, &pins);
    if (!choose(capture, is_marked)) {
        if (capture->images.count <= due.least_processes + capture->processes.count ||
            ht_mark_old_images(capture, MOST_FOLDS, &pins, NULL) <= due.least_processes)
            return false;
        memset(is_marked, false, capture->processes.count);
    }
    ht_fold_processes(capture, is_marked, MOST_FOLDS, &pins, renumbering);
    ht_auto_vector ht_ids held = held_strings(&recorder->interner);
    ht_drop_unreferenced_strings(capture, &held, renumbering);

    ht_interner_index_strings(&recorder->interner);
    ht_processes_renumber(&recorder->processes, renumbering);
    ht_pending_renumber(&recorder->pending, renumbering);
    ht_renumber(renumbering, HT_TABLE_IMAGES, &recorder->peak.leader);
    ht_each_reader (reader, &recorder->readers) {
        ht_ledger_reader_renumber(reader, renumbering);
        ht_waits_renumber(reader, renumbering);
    }
    ht_vector_each (clone, &recorder->snapshots.clones)
        ht_renumber(renumbering, HT_TABLE_IMAGES, &(*clone)->image);
    ht_writer_start_afresh(recorder->interner.writer);
    return true;
}
