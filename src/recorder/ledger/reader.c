#include "recorder/ledger/reader.h"

#include "recorder/tree/proc.h"

struct ht_ledger_reader *ht_ledger_reader_create(struct ht_ledger_map map, struct ht_interner *interner,
                                                 struct ht_pending *pending, uint32_t image, int64_t origin_ns) {
    const struct ht_image *record = &interner->capture->images.items[image];
    const struct ht_process *process = &interner->capture->processes.items[record->process];
    struct ht_ledger_reader *follower = ht_new(struct ht_ledger_reader, 1);
    *follower = (struct ht_ledger_reader){
        .map = map,
        .rows = {{interner, &follower->map.memory, (int)process->pid}, pending, image},
        .ring = {&follower->map, &follower->rows, origin_ns, .time_ns = record->start_ns},
        .origin_ns = origin_ns,
        .process = record->process,
        .pid = (int)process->pid,
        .parent_pid = (int)process->parent_pid,
        .start_ns = record->start_ns,
        .end_ns = INT64_MAX,
    };
    ht_ledger_time_init(&follower->time, &follower->rows, map.time_part, map.time_part_bytes);
    return follower;
}

void ht_ledger_reader_destroy(struct ht_ledger_reader *follower) {
    ht_ledger_ring_deinit(&follower->ring);
    ht_vector_free(&follower->scan.untouched);
    ht_ledger_time_deinit(&follower->time);
    ht_ledger_rows_deinit(&follower->rows);
    ht_ledger_map_deinit(&follower->map);
    free(follower);
}

static void start_from(struct ht_ledger_reader *follower, struct ht_ledger_reader *parent, struct ht_starter starter) {
    struct ht_ledger_stacks *stacks = &parent->rows.stacks;
    ht_ledger_map_refresh(&parent->map);
    uint32_t node = ht_ledger_stacks_node(stacks, starter.node);
    uint32_t origin = ht_ledger_stacks_node(stacks, starter.thread_origin);
    follower->rows.start.root = ht_start_root(&parent->rows.start, stacks->interner, origin, node);
    if (follower->is_forked)
        ht_start_inherit(&follower->rows.start, stacks->interner->capture, node);
}

void ht_ledger_reader_find_start(struct ht_ledger_reader *follower, const struct ht_greeting *greeting,
                                 const ht_ledger_readers *others, struct ht_processes *processes) {
    struct ht_process_state *states = processes->states.items;
    uint32_t *root = &states[follower->process].start_root;
    follower->ledger_id = greeting->ledger_id;
    if (!greeting->starter.node) {
        uint32_t parent = ht_map_get(&processes->by_pid, (uint32_t)follower->parent_pid);
        follower->rows.start.root = *root ? *root : states[parent].start_root;
    }
    ht_vector_each (other, others)
        if (greeting->starter.node && (*other)->ledger_id == greeting->starter.ledger_id)
            start_from(follower, *other, greeting->starter);
    *root = follower->rows.start.root;
}

static void read_notes(struct ht_ledger_reader *follower, uint32_t notes) {
    static const struct {
        enum ht_ledger_note note;
        const char *words;
    } meanings[] = {
        {HT_NOTE_FULL,
         "filled its ledger: later stacks end at [ledger full], and totals are still right; raise --max-ledger"},
        {HT_NOTE_OUT_OF_MEMORY,
         "ran on unrecorded once there was no memory left to record with, as near the limit of ulimit -v or -d"},
        {HT_NOTE_STUCK_LOCK,
         "ran on unrecorded once one of its threads was frozen inside the profiler, or jumped out of it"},
        {HT_NOTE_TOO_MANY_THREADS, "ran on unrecorded once it had too many threads at a time"},
        {HT_NOTE_UNKNOWN_PYTHON,
         "runs a Python that heaptide does not know, so its stacks are native; CPython 3.10 to 3.15 are known"},
        {HT_NOTE_OWN_MALLOC,
         "has malloc built in, so calls of it from C are not seen, and show only as that allocator's pages"},
        {HT_NOTE_SANDBOXED, "prepared for a seccomp filter, so its time from then on is under [not sampled]"},
    };
    for (size_t i = 0; i < HT_COUNT(meanings); i++)
        if (notes & ~follower->notes & meanings[i].note)
            ht_interner_warn(follower->rows.stacks.interner, "process %d %s", follower->pid, meanings[i].words);
    follower->notes |= notes;
}

static void read_reaped(struct ht_ledger_reader *follower, struct ht_processes *processes, bool is_gone) {
    const struct ht_ledger_header *header = follower->map.memory.header;
    uint32_t count = ht_acquire(header->reaped_count);
    if (count - follower->reaped_count > HT_LEDGER_REAPED)
        follower->reaped_count = count - HT_LEDGER_REAPED;
    for (; follower->reaped_count != count; follower->reaped_count++) {
        const struct ht_ledger_reaped *entry = &header->reaped[follower->reaped_count % HT_LEDGER_REAPED];
        int64_t time_ns = ht_acquire(entry->time_ns);
        if (time_ns)
            ht_vector_push(&processes->reapings, (struct ht_reaping){follower->process, entry->pid, entry->wait_status,
                                                                     ht_minus(time_ns, follower->origin_ns)});
        else if (!is_gone)
            break;
    }
}

static void read_cpu(struct ht_ledger_reader *follower, struct ht_processes *processes, bool is_final) {
    const struct ht_ledger_header *header = follower->map.memory.header;
    int64_t *charged_ns = &processes->states.items[follower->process].charged_cpu_ns;
    *charged_ns = ht_plus(*charged_ns, ht_ledger_time_read(&follower->time, is_final));
    if (follower->successor_ns)
        return;
    int64_t clock_ns = ht_acquire(header->exit_time_ns) ? header->exit_cpu_ns : ht_proc_cpu_ns(follower->pid);
    follower->cpu_ns = ht_processes_note_cpu(processes, follower->process, clock_ns);
}

static int64_t end_of(const struct ht_ledger_reader *follower, int64_t now_ns) {
    const struct ht_ledger_header *header = follower->map.memory.header;
    if (follower->successor_ns)
        return follower->successor_ns;
    int64_t exit_ns = ht_acquire(header->exit_time_ns), end_ns = exit_ns ? exit_ns : ht_acquire(header->stop_time_ns);
    return end_ns ? ht_run_time(follower->origin_ns, end_ns, follower->start_ns, now_ns) : now_ns;
}

void ht_ledger_reader_date_peak(struct ht_ledger_reader *follower, int64_t now_ns) {
    struct ht_pending *pending = follower->rows.pending;
    int64_t earliest_ns = ht_max(follower->start_ns, ht_capture_run(pending->capture)->duration_ns);
    int64_t agent_ns = ht_load(follower->map.memory.header->peak_time_ns);
    follower->peak_ns =
        follower->rows.has_own_peak ? now_ns : ht_run_time(follower->origin_ns, agent_ns, earliest_ns, now_ns);
    pending->capture->images.items[follower->rows.image].peak_ns = follower->peak_ns;
    ht_writer_touch(pending->writer, HT_TABLE_IMAGES, follower->rows.image);
}

void ht_ledger_reader_read(struct ht_ledger_reader *follower, struct ht_processes *processes, int64_t now_ns,
                           bool is_gone, bool is_last_tick) {
    follower->scan.is_wanted = ht_acquire(follower->map.memory.header->scan.is_wanted);
    ht_ledger_ring_flush(&follower->ring, now_ns);
    bool is_whole = ht_ledger_map_refresh(&follower->map);
    follower->last_live_bytes = ht_ledger_reader_live_bytes(follower);
    follower->last_peak_bytes = follower->rows.peak_bytes;
    ht_ledger_rows_read(&follower->rows, is_gone || is_last_tick);
    read_cpu(follower, processes, is_gone || is_last_tick);
    ht_ledger_sizes_read(&follower->size_bins, &follower->rows);
    read_notes(follower, ht_load(follower->map.memory.header->notes) | (is_whole ? 0 : HT_NOTE_OUT_OF_MEMORY));
    read_reaped(follower, processes, is_gone);
    if (is_gone)
        follower->end_ns = end_of(follower, now_ns);
    if (follower->rows.peak_bytes > follower->last_peak_bytes)
        ht_ledger_reader_date_peak(follower, now_ns);
}

void ht_ledger_reader_add_reading(struct ht_ledger_reader *follower, struct ht_processes *processes, int64_t now_ns) {
    struct ht_capture *capture = follower->rows.pending->capture;
    int64_t live_bytes = ht_ledger_reader_live_bytes(follower), peak_bytes = follower->rows.peak_bytes;
    bool has_left = capture->images.items[follower->rows.image].left_early;
    struct ht_usage usage = {.time_ns = follower->last_usage.time_ns,
                             .heap_bytes = live_bytes,
                             .heap_high_bytes = peak_bytes > follower->last_peak_bytes ? peak_bytes : live_bytes,
                             .resident_bytes = has_left ? 0 : follower->resident_bytes,
                             .resident_high_bytes = follower->resident_high_bytes,
                             .cpu_ns = follower->cpu_ns};
    if (memcmp(&usage, &follower->last_usage, sizeof usage) == 0)
        return;
    usage.time_ns = now_ns;
    follower->last_usage = usage;
    ht_vector_push(&capture->readings, (struct ht_reading){follower->rows.image, usage});
    if (follower->peak_resident_bytes > capture->processes.items[follower->process].peak_resident_bytes)
        ht_processes_edit(processes, follower->process)->peak_resident_bytes = follower->peak_resident_bytes;
}
