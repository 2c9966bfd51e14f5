#include "recorder/ledger/reader.h"

#include "base/clock.h"
#include "base/proc.h"
#include "capture/warnings.h"

struct ht_ledger_reader *ht_ledger_reader_create(struct ht_ledger_map map, struct ht_interner *interner,
                                                 struct ht_pending *pending, uint32_t image, int64_t origin_ns) {
    const struct ht_image *record = &interner->capture->images.items[image];
    const struct ht_process *process = &interner->capture->processes.items[record->process];
    struct ht_ledger_reader *reader = ht_new(struct ht_ledger_reader, 1);
    *reader = (struct ht_ledger_reader){
        .map = map,
        .rows = {{interner, &reader->map.memory, (int)process->pid}, pending, image},
        .ring = {&reader->map, &reader->rows, origin_ns, .time_ns = record->start_ns},
        .origin_ns = origin_ns,
        .process = record->process,
        .pid = (int)process->pid,
        .parent_pid = (int)process->parent_pid,
        .start_ns = record->start_ns,
        .end_ns = INT64_MAX,
    };
    ht_ledger_time_init(&reader->time, &reader->rows, map.time_part, map.time_part_bytes);
    return reader;
}

void ht_ledger_reader_destroy(struct ht_ledger_reader *reader) {
    ht_ledger_ring_deinit(&reader->ring);
    ht_vectors_free(&reader->scan.untouched, &reader->clones, &reader->tag_entries);
    ht_beside_heap_deinit(&reader->beside_heap);
    ht_ledger_time_deinit(&reader->time);
    ht_ledger_rows_deinit(&reader->rows);
    ht_ledger_map_deinit(&reader->map);
    free(reader);
}

static void start_from(struct ht_ledger_reader *reader, struct ht_ledger_reader *parent, struct ht_starter starter) {
    struct ht_ledger_stacks *stacks = &parent->rows.stacks;
    ht_ledger_map_refresh(&parent->map);
    uint32_t node = ht_ledger_stacks_node(stacks, starter.node);
    uint32_t origin = ht_ledger_stacks_node(stacks, starter.thread_origin);
    reader->rows.start.root = ht_start_root(&parent->rows.start, stacks->interner, origin, node);
    if (reader->is_forked)
        reader->rows.start.inherited = ht_frames_of_node(stacks->interner->capture, node);
}

// See ht_proc_load_time. A forked image runs the code that its parent, among the `others`, loaded.
static int64_t load_time_of(const struct ht_ledger_reader *reader, const ht_ledger_readers *others) {
    int64_t origin_unix_ns = ht_clock_ns(CLOCK_REALTIME) - (ht_now_ns() - reader->origin_ns);
    if (!reader->is_forked && !reader->map.memory.header->may_have_earlier_blocks)
        return origin_unix_ns + reader->start_ns;
    for (size_t i = reader->is_forked ? others->count : 0; i--;)
        if (others->items[i]->pid == reader->parent_pid && others->items[i]->start_ns <= reader->start_ns)
            return others->items[i]->rows.stacks.loaded_ns;
    return ht_min(ht_proc_load_time(reader->pid, origin_unix_ns), origin_unix_ns);
}

void ht_ledger_reader_find_start(struct ht_ledger_reader *reader, const struct ht_greeting *greeting,
                                 const ht_ledger_readers *others, struct ht_processes *processes) {
    struct ht_process_state *states = processes->states.items;
    uint32_t *root = &states[reader->process].start_root;
    reader->ledger_id = greeting->ledger_id;
    reader->is_forked = greeting->forked;
    reader->rows.stacks.loaded_ns = reader->time.stacks.loaded_ns = load_time_of(reader, others);
    if (!greeting->starter.node) {
        uint32_t parent = ht_map_get(&processes->by_pid, (uint32_t)reader->parent_pid);
        reader->rows.start.root = *root ? *root : states[parent].start_root;
    }
    ht_each_reader (other, others)
        if (greeting->starter.node && other->ledger_id == greeting->starter.ledger_id)
            start_from(reader, other, greeting->starter);
    *root = reader->rows.start.root;
}

// Keeps the histogram of sizes in step with the ledger.
static void read_sizes(struct ht_ledger_reader *reader) {
    const struct ht_ledger_rows *rows = &reader->rows;
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    // Acquire, with the release of `sizes` in the agent's churn.c: the list's links are set.
    struct ht_ledger_sizes sum = memory->header->spare_sizes, part = {.next = ht_acquire(memory->header->sizes)};
    for (size_t read = 0; part.next; read++) {
        // A record that is newer than our view of the ledger leads to all the others, so this tick goes without.
        if (read == 2 * (size_t)HT_LEDGER_SLOTS ||
            !ht_ledger_copy(memory, (uint64_t)(uint32_t)part.next * HT_LEDGER_WORD, &part, sizeof part))
            return;
        for (size_t size = 0; size < HT_SMALL_SIZES; size++)
            sum.small_counts[size] = ht_plus(sum.small_counts[size], part.small_counts[size]);
        for (size_t power = 0; power < HT_SIZE_POWERS; power++)
            sum.bins[power] = ht_tally_plus(sum.bins[power], part.bins[power]);
    }
    for (size_t size = 0; size < HT_SMALL_SIZES; size++) {
        uint64_t count = (uint64_t)sum.small_counts[size];
        struct ht_tally *bin = &sum.bins[ht_size_power(size)];
        *bin = ht_tally_plus(*bin, (struct ht_tally){(int64_t)(count * size), (int64_t)(count * HT_ONE_BLOCK)});
    }
    struct ht_capture *capture = rows->pending->capture;
    for (uint32_t power = 0; power < HT_SIZE_POWERS; power++) {
        uint32_t *id = &reader->size_bins[power];
        if (ht_tally_equals(sum.bins[power], capture->size_bins.items[*id].allocated))
            continue;
        *id = *id ? *id : (uint32_t)ht_vector_push(&capture->size_bins, (struct ht_size_bin){rows->image, power});
        capture->size_bins.items[*id].allocated = sum.bins[power];
        ht_writer_touch(rows->pending->writer, HT_TABLE_SIZE_BINS, *id);
    }
}

static void read_notes(struct ht_ledger_reader *reader, uint32_t notes) {
    static const struct {
        enum ht_ledger_note note;
        const char *words;
    } meanings[] = {
        {HT_NOTE_FULL,
         "filled its ledger: later stacks end at [ledger full], and totals are still right; raise --max-ledger"},
        {HT_NOTE_OUT_OF_MEMORY,
         HT_RAN_ON_UNRECORDED " once there was no memory left to record with, as near the limit of ulimit -v or -d"},
        {HT_NOTE_STUCK_LOCK,
         HT_RAN_ON_UNRECORDED " once one of its threads was frozen inside the profiler, or jumped out of it"},
        {HT_NOTE_TOO_MANY_THREADS, HT_RAN_ON_UNRECORDED " once it had too many threads at a time"},
        {HT_NOTE_UNKNOWN_PYTHON,
         "runs a Python that heaptide does not know, so its stacks are native; CPython 3.10 to 3.15 are known"},
        {HT_NOTE_OWN_MALLOC,
         "has malloc built in, so calls of it from C are not seen, and show only as that allocator's pages"},
        {HT_NOTE_SANDBOXED, "prepared for a seccomp filter, so its time from then on is under [not sampled]"},
    };
    for (size_t i = 0; i < HT_COUNT(meanings); i++)
        if (notes & ~reader->notes & meanings[i].note)
            ht_interner_warn(reader->rows.stacks.interner, "process %d %s", reader->pid, meanings[i].words);
    reader->notes |= notes;
}

static void read_reaped(struct ht_ledger_reader *reader, struct ht_processes *processes, bool is_gone) {
    const struct ht_ledger_header *header = reader->map.memory.header;
    uint32_t count = ht_load(header->reaped_count);
    if (count - reader->reaped_count > HT_LEDGER_REAPED)
        reader->reaped_count = count - HT_LEDGER_REAPED;
    for (; reader->reaped_count != count; reader->reaped_count++) {
        const struct ht_ledger_reaped *entry = &header->reaped[reader->reaped_count % HT_LEDGER_REAPED];
        // Acquire, with the release of time_ns in the agent's ending.c: the entry is whole.
        int64_t time_ns = ht_acquire(entry->time_ns);
        if (time_ns)
            ht_vector_push(&processes->reapings, (struct ht_reaping){reader->process, entry->pid, entry->wait_status,
                                                                     ht_minus(time_ns, reader->origin_ns)});
        else if (!is_gone)
            break;
    }
}

static void read_cpu(struct ht_ledger_reader *reader, struct ht_processes *processes, bool is_final) {
    const struct ht_ledger_header *header = reader->map.memory.header;
    int64_t *charged_ns = &processes->states.items[reader->process].charged_cpu_ns;
    *charged_ns = ht_plus(*charged_ns, ht_ledger_time_read(&reader->time, is_final));
    if (reader->successor_ns)
        return;
    int64_t clock_ns = ht_ledger_map_has_exited(&reader->map) ? header->exit_cpu_ns : ht_proc_cpu_ns(reader->pid);
    reader->cpu_ns = ht_processes_note_cpu(processes, reader->process, clock_ns);
}

static int64_t end_of(const struct ht_ledger_reader *reader, int64_t now_ns) {
    const struct ht_ledger_header *header = reader->map.memory.header;
    if (reader->successor_ns)
        return reader->successor_ns;
    int64_t exit_ns = ht_load(header->exit_time_ns), end_ns = exit_ns ? exit_ns : ht_load(header->stop_time_ns);
    return end_ns ? ht_run_time(reader->origin_ns, end_ns, reader->start_ns, now_ns) : now_ns;
}

void ht_ledger_reader_date_peak(struct ht_ledger_reader *reader, int64_t now_ns) {
    struct ht_pending *pending = reader->rows.pending;
    int64_t earliest_ns = ht_max(reader->start_ns, ht_capture_run(pending->capture)->duration_ns);
    int64_t agent_ns = ht_load(reader->map.memory.header->peak_time_ns);
    reader->peak_ns =
        reader->rows.has_own_peak ? now_ns : ht_run_time(reader->origin_ns, agent_ns, earliest_ns, now_ns);
    pending->capture->images.items[reader->rows.image].peak_ns = reader->peak_ns;
    ht_writer_touch(pending->writer, HT_TABLE_IMAGES, reader->rows.image);
}

void ht_ledger_reader_read(struct ht_ledger_reader *reader, struct ht_processes *processes, int64_t now_ns,
                           bool is_gone, bool is_last_tick) {
    // Acquire, with the release in the agent's ending.c: the rows read below are as the process left them to wait.
    reader->scan.is_wanted = ht_acquire(reader->map.memory.header->scan.is_wanted);
    ht_ledger_ring_flush(&reader->ring, now_ns);
    bool is_whole = ht_ledger_map_refresh(&reader->map);
    reader->last_live_bytes = ht_ledger_reader_live_bytes(reader);
    reader->last_peak_bytes = reader->rows.peak_bytes;
    ht_ledger_rows_read(&reader->rows, is_gone || is_last_tick);
    read_cpu(reader, processes, is_gone || is_last_tick);
    read_sizes(reader);
    ht_ledger_tags_read(&reader->tag_entries, &reader->time);
    read_notes(reader, ht_load(reader->map.memory.header->notes) | (is_whole ? 0 : HT_NOTE_OUT_OF_MEMORY));
    read_reaped(reader, processes, is_gone);
    if (is_gone)
        reader->end_ns = end_of(reader, now_ns);
    if (reader->rows.peak_bytes > reader->last_peak_bytes)
        ht_ledger_reader_date_peak(reader, now_ns);
}

void ht_ledger_reader_add_reading(struct ht_ledger_reader *reader, struct ht_processes *processes, int64_t now_ns) {
    struct ht_capture *capture = reader->rows.pending->capture;
    int64_t live_bytes = ht_ledger_reader_live_bytes(reader), peak_bytes = reader->rows.peak_bytes;
    bool has_left = capture->images.items[reader->rows.image].left_early;
    struct ht_usage usage = {.time_ns = reader->last_usage.time_ns,
                             .heap_bytes = live_bytes,
                             .heap_high_bytes = peak_bytes > reader->last_peak_bytes ? peak_bytes : live_bytes,
                             .resident_bytes = has_left ? 0 : reader->resident_bytes,
                             .resident_high_bytes = reader->resident_high_bytes,
                             .cpu_ns = reader->cpu_ns};
    if (memcmp(&usage, &reader->last_usage, sizeof usage) == 0)
        return;
    usage.time_ns = now_ns;
    reader->last_usage = usage;
    ht_vector_push(&capture->readings, (struct ht_reading){reader->rows.image, usage});
    if (reader->peak_resident_bytes > capture->processes.items[reader->process].peak_resident_bytes)
        ht_processes_edit(processes, reader->process)->peak_resident_bytes = reader->peak_resident_bytes;
}

static bool is_small(const struct ht_ledger_reader *reader) {
    return reader->rows.peak_bytes < (int64_t)HT_MIB && reader->resident_bytes < (int64_t)(8 * HT_MIB);
}

size_t ht_count_working_images(const ht_ledger_readers *readers) {
    size_t count = 0;
    const struct ht_ledger_reader *previous = NULL;
    ht_each_reader (reader, readers) {
        if (!ht_ledger_reader_has_memory(reader))
            continue;
        count += !previous || previous->pid != reader->parent_pid || !is_small(previous);
        previous = reader;
    }
    return count;
}

void ht_ledger_reader_renumber(struct ht_ledger_reader *reader, const struct ht_renumbering *renumbering) {
    ht_renumber(renumbering, HT_TABLE_PROCESSES, &reader->process);
    ht_ledger_rows_renumber(&reader->rows, renumbering);
    ht_beside_heap_renumber(&reader->beside_heap, renumbering);
    ht_ledger_time_renumber(&reader->time, renumbering);
    for (size_t power = 0; power < HT_SIZE_POWERS; power++)
        ht_renumber(renumbering, HT_TABLE_SIZE_BINS, &reader->size_bins[power]);
    ht_vector_each (untouched, &reader->scan.untouched)
        ht_renumber(renumbering, HT_TABLE_ROWS, &untouched->row);
    ht_renumber(renumbering, HT_TABLE_THREADS, &reader->ring.thread.in_capture);
    for (size_t i = 0; i < HT_COUNT(reader->ring.recent_rows); i++)
        ht_renumber(renumbering, HT_TABLE_ROWS, &reader->ring.recent_rows[i].in_capture);
}
