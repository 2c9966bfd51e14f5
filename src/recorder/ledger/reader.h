// What the recorder keeps for an image while it follows its ledger.
#pragma once

#include "recorder/ledger/beside_heap.h"
#include "recorder/ledger/events.h"
#include "recorder/ledger/processes.h"
#include "recorder/ledger/tags.h"

struct ht_untouched {
    uint32_t row;
    int64_t bytes;
};

typedef HT_VECTOR(struct ht_untouched) ht_untouched_rows;

// See resident/scan_rounds.h.
struct ht_rss_scan_state {
    int64_t time_ns, resident_bytes, heap_bytes; // At the last scan.
    int64_t most_resident_bytes;                 // At any scan.
    ht_untouched_rows untouched;
    int64_t shared_bytes;
    bool is_wanted;  // The process had asked for a scan before its rows were read.
    bool was_wanted; // The process asked for the last scan, and so is on its way out.
};

struct ht_ledger_reader {
    struct ht_ledger_map map;
    struct ht_ledger_rows rows;
    struct ht_ledger_ring ring;
    struct ht_ledger_time time;
    ht_tag_entries tag_entries;
    uint32_t size_bins[HT_SIZE_POWERS]; // Their ids in the capture; 0 while a bin is empty.
    struct ht_rss_scan_state scan;
    struct ht_beside_heap beside_heap;
    struct ht_waiting_process *waiting; // NULL unless its waits are sampled.
    int64_t origin_ns;                  // As in the recorder.
    uint32_t process;
    int pid, parent_pid;
    uint64_t ledger_id; // As in its greeting.
    bool is_forked;
    uint32_t notes, reaped_count; // As far as they have been read.

    int64_t start_ns;
    int64_t end_ns;       // INT64_MAX until it has gone.
    int64_t successor_ns; // When its process started another program; else 0.
    bool was_seen_gone;   // At an earlier tick.
    bool is_detaching;    // The recorder is stopping its agent, so the image is part of the run's end.

    int64_t peak_ns; // Of its own peak.
    int64_t cpu_ns;  // Its process's, since that began to be recorded.

    // As of the tick before.
    int64_t last_live_bytes, last_peak_bytes;
    struct ht_usage last_usage;

    // See resident.h.
    int64_t resident_bytes, resident_high_bytes, peak_resident_bytes;
    int64_t earlier_peak_bytes; // The most that it had resident before it was recorded.
    int64_t shared_bytes;       // The part of resident_bytes that is counted under other processes.
    bool has_been_measured;
    int64_t mapped_bytes; // The part of resident_bytes that is in files and shared memory.
    int64_t round_resident_bytes, round_mapped_bytes, round_page_faults; // When shared_bytes was read.
    ht_ids clones; // The ids of its snapshots' clones. What it shares with those alone is its own.
};

typedef HT_VECTOR(struct ht_ledger_reader *) ht_ledger_readers;

static inline bool ht_take_reader_at(const ht_ledger_readers *readers, struct ht_ledger_reader **at,
                                     struct ht_ledger_reader **reader) {
    if (!at || at >= readers->items + readers->count)
        return false;
    *reader = *at;
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_each_reader(reader, readers)                                                                                \
    for (struct ht_ledger_reader **reader##_at = (readers)->items, *reader;                                            \
         ht_take_reader_at(readers, reader##_at, &reader); reader##_at++)
// NOLINTEND(bugprone-macro-parentheses)

// Takes over `map`. The capture has the image already.
struct ht_ledger_reader *ht_ledger_reader_create(struct ht_ledger_map map, struct ht_interner *interner,
                                                 struct ht_pending *pending, uint32_t image, int64_t origin_ns);
void ht_ledger_reader_destroy(struct ht_ledger_reader *reader);
void ht_ledger_reader_renumber(struct ht_ledger_reader *reader, const struct ht_renumbering *renumbering);

// Finds the stack that started its process: in the ledger that its greeting names, which one of `others` follows, or
// else as that of its earlier image or of its parent.
void ht_ledger_reader_find_start(struct ht_ledger_reader *reader, const struct ht_greeting *greeting,
                                 const ht_ledger_readers *others, struct ht_processes *processes);

// At the start of a tick: takes in all that has changed in the ledger.
void ht_ledger_reader_read(struct ht_ledger_reader *reader, struct ht_processes *processes, int64_t now_ns,
                           bool is_gone, bool is_last_tick);

// After its peak has risen in this tick.
void ht_ledger_reader_date_peak(struct ht_ledger_reader *reader, int64_t now_ns);

// At the end of a tick: adds the image's usage to the capture, if that has changed.
void ht_ledger_reader_add_reading(struct ht_ledger_reader *reader, struct ht_processes *processes, int64_t now_ns);

// The images that still have memory, without small ones that have started the next, as a shell or `timeout` does.
// Where there is one, the tree is as good as a single process.
size_t ht_count_working_images(const ht_ledger_readers *readers);

// A time that an agent gave, as one of the run and within bounds. A program's clock may be faked, or in a time
// namespace of its own.
static inline int64_t ht_run_time(int64_t origin_ns, int64_t agent_ns, int64_t earliest_ns, int64_t now_ns) {
    return ht_min(ht_max(ht_minus(agent_ns, origin_ns), earliest_ns), now_ns);
}

// Whether it is an image of the process that the run began with.
static inline bool ht_ledger_reader_is_first(const struct ht_ledger_reader *reader) {
    return reader->process == ht_capture_run(reader->rows.pending->capture)->first_process;
}

static inline bool ht_ledger_reader_has_gone(const struct ht_ledger_reader *reader) {
    return reader->end_ns != INT64_MAX;
}

// Whether its memory is still there, as it is in a process that has only stopped recording.
static inline bool ht_ledger_reader_has_memory(const struct ht_ledger_reader *reader) {
    return !ht_ledger_reader_has_gone(reader) || (ht_ledger_map_is_stopped(&reader->map) && !reader->successor_ns);
}

// A sum that was read while the program ran may have caught a block in two rows. It cannot have passed the peak.
static inline int64_t ht_ledger_reader_live_bytes(const struct ht_ledger_reader *reader) {
    return ht_min(reader->rows.live_bytes, reader->rows.peak_bytes);
}
