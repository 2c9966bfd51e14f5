#include "recorder/tree/recorder.h"

#include "base/proc.h"
#include "capture/warnings.h"
#include "recorder/ledger/inherited.h"
#include "recorder/resident/lines.h"

void ht_recorder_init(struct ht_recorder *recorder, struct ht_capture *capture, struct ht_writer *writer,
                      struct ht_resolver *resolver, int64_t origin_ns) {
    *recorder =
        (struct ht_recorder){.capture = capture,
                             .origin_ns = origin_ns,
                             .interner = {capture, writer, resolver},
                             .pending = {capture, writer},
                             .processes = {&recorder->interner},
                             .snapshots = {&recorder->interner, &recorder->readers, &recorder->processes, origin_ns},
                             .waits = {&recorder->interner},
                             .unrecorded = {&recorder->interner}};
}

static void free_readers(ht_ledger_readers *readers) {
    ht_each_reader (reader, readers) {
        ht_waits_forget(reader);
        ht_ledger_reader_destroy(reader);
    }
    ht_vector_free(readers);
}

void ht_recorder_free_ended(struct ht_recorder *recorder) {
    free_readers(&recorder->ended);
}

void ht_recorder_deinit(struct ht_recorder *recorder) {
    ht_snapshot_queue_deinit(&recorder->snapshots);
    free_readers(&recorder->ended);
    free_readers(&recorder->readers);
    ht_vector_each (arrival, &recorder->backlog)
        ht_close_at(&arrival->fd);
    ht_vector_free(&recorder->backlog);
    ht_vector_free(&recorder->unrecorded.candidates);
    ht_processes_deinit(&recorder->processes);
    ht_pending_deinit(&recorder->pending);
    ht_interner_deinit(&recorder->interner);
}

static uint32_t command_in(struct ht_recorder *recorder, const struct ht_ledger_header *header) {
    char arguments[sizeof header->command];
    size_t claimed = ht_load(header->command_length), length = ht_min(claimed, sizeof arguments);
    memcpy(arguments, header->command, length);
    return ht_interner_command(&recorder->interner, arguments, length);
}

static uint32_t add_image(struct ht_recorder *recorder, uint32_t process, uint32_t command, int64_t start_ns) {
    struct ht_capture *capture = recorder->capture;
    ht_processes_edit(&recorder->processes, process)->command = command;
    struct ht_run *run = ht_capture_run(capture);
    if (!run->command && process == run->first_process)
        run->command = command;
    struct ht_image image = {process, command, .start_ns = start_ns};
    return (uint32_t)ht_vector_push(&capture->images, image);
}

static void note_successor(const ht_ledger_readers *readers, const struct ht_ledger_reader *successor, int64_t now_ns) {
    ht_each_reader (reader, readers) {
        if (reader->process == successor->process && !reader->successor_ns) {
            reader->successor_ns = ht_max(successor->start_ns, 1);
            ht_ledger_ring_flush(&reader->ring, now_ns); // Before any event of the new program.
        }
    }
}

void ht_recorder_admit(struct ht_recorder *recorder, struct ht_arrival *arrival, int64_t now_ns) {
    struct ht_ledger_map map;
    bool is_mapped = ht_ledger_map_init(&map, arrival->fd);
    ht_close_at(&arrival->fd);
    ht_unrecorded_clear(&recorder->unrecorded, arrival->pid);
    if (!is_mapped) {
        ht_interner_warn(&recorder->interner, "process %d " HT_WAS_NOT_RECORDED ": its ledger could not be mapped",
                         arrival->pid);
        return;
    }
    int64_t start_ns = ht_run_time(recorder->origin_ns, arrival->greeting.time_ns, 0, now_ns);
    uint32_t process = ht_processes_admit(&recorder->processes, arrival, start_ns);
    uint32_t image = add_image(recorder, process, command_in(recorder, map.memory.header), start_ns);
    struct ht_ledger_reader *reader =
        ht_ledger_reader_create(map, &recorder->interner, &recorder->pending, image, recorder->origin_ns);
    ht_ledger_reader_find_start(reader, &arrival->greeting, &recorder->readers, &recorder->processes);
    note_successor(&recorder->readers, reader, now_ns);
    struct ht_process_state *state = &recorder->processes.states.items[process];
    if (!state->cpu_ns && !reader->is_forked && map.memory.header->may_have_earlier_blocks)
        state->cpu_ns = state->earlier_cpu_ns = ht_proc_cpu_ns(arrival->pid);
    // The kernel's figure: asking the allocator would keep its locks for as long as it takes to walk the heap.
    if (recorder->earlier.process == arrival->pid) {
        recorder->capture->images.items[image].earlier_bytes = recorder->earlier.private_bytes;
        reader->earlier_peak_bytes = recorder->earlier.peak_resident_bytes;
        recorder->earlier.process = 0;
    }
    ht_rss_scan_set_slack(reader, now_ns);
    ht_vector_push(&recorder->readers, reader);
}

void ht_recorder_admit_some(struct ht_recorder *recorder, int64_t now_ns) {
    ht_arrivals *backlog = &recorder->backlog;
    size_t taken = 0;
    for (size_t gone = 0; taken < backlog->count && gone < HT_MOST_NEW_LEDGERS; taken++) {
        gone += backlog->count > HT_MOST_NEW_LEDGERS && ht_pid_is_unused(backlog->items[taken].pid);
        ht_recorder_admit(recorder, &backlog->items[taken], now_ns);
    }
    backlog->count -= taken;
    if (backlog->count)
        memmove(backlog->items, backlog->items + taken, backlog->count * sizeof *backlog->items);
}

// The image that may be about to end the run is kept until a tick after its exit, since only then is it known whether
// it did. A first process that has stopped recording does end the run, however long its request takes to come, and
// the processes of an attach are stopped one after another.
static bool has_gone(const struct ht_recorder *recorder, struct ht_ledger_reader *reader, bool is_last_tick) {
    if (reader->successor_ns)
        return true;
    if (!ht_ledger_map_is_final(&reader->map, reader->pid))
        return false;
    bool is_first = ht_ledger_reader_is_first(reader);
    bool may_end_run =
        (is_first || recorder->readers.count == 1) && (!reader->was_seen_gone || recorder->backlog.count);
    bool is_kept = !is_last_tick &&
                   (may_end_run || ((is_first || reader->is_detaching) && ht_ledger_map_is_stopped(&reader->map)));
    reader->was_seen_gone = !may_end_run || !ht_proc_is_exiting(reader->pid);
    return !is_kept;
}

static void end_image(struct ht_recorder *recorder, struct ht_ledger_reader *reader, bool leaves) {
    ht_ledger_rows_finish(&reader->rows, leaves);
    if (leaves)
        ht_beside_heap_replace(&reader->beside_heap, &(struct ht_beside_scan){0});
    if (!reader->successor_ns && ht_capture_run(recorder->capture)->cpu_rate)
        ht_ledger_time_finish(&reader->time, reader->cpu_ns,
                              &recorder->processes.states.items[reader->process].charged_cpu_ns);
    if (!ht_ledger_reader_has_gone(reader))
        return;
    recorder->capture->images.items[reader->rows.image].end_ns = reader->end_ns;
    if (reader->successor_ns)
        return;
    struct ht_process *process = ht_processes_edit(&recorder->processes, reader->process);
    process->end_ns = process->end_ns ? process->end_ns : reader->end_ns;
    const struct ht_ledger_header *header = reader->map.memory.header;
    if (ht_ledger_map_has_exited(&reader->map))
        ht_processes_note_exit(&recorder->processes, reader->process, header->exit_status);
    else if (ht_ledger_map_is_stopped(&reader->map))
        process->ending = process->ending ? process->ending : HT_ENDING_STOPPED;
    else
        ht_unrecorded_watch(&recorder->unrecorded, reader->pid); // Killed, or is starting another program.
}

// Of the images that have gone by the last tick, the one whose end is the run's: the first process's if it is there.
static const struct ht_ledger_reader *last_to_go(const struct ht_recorder *recorder) {
    const struct ht_ledger_reader *last = NULL;
    ht_each_reader (reader, &recorder->readers) {
        if (reader->successor_ns || !ht_ledger_reader_has_gone(reader))
            continue;
        if (ht_ledger_reader_is_first(reader))
            return reader;
        last = !last || reader->end_ns > last->end_ns ? reader : last;
    }
    return last;
}

static bool has_ledger(const void *context, int pid) {
    const struct ht_recorder *recorder = context;
    ht_each_reader (reader, &recorder->readers)
        if (reader->pid == pid)
            return true;
    ht_vector_each (arrival, &recorder->backlog)
        if (arrival->pid == pid)
            return true;
    return false;
}

static void tick(struct ht_recorder *recorder, int64_t now_ns, bool is_last) {
    struct ht_run *run = ht_capture_run(recorder->capture);
    const ht_arrivals *backlog = &recorder->backlog;
    ht_processes_settle_reapings(
        &recorder->processes,
        backlog->count ? ht_minus(backlog->items[0].greeting.time_ns, recorder->origin_ns) : INT64_MAX, now_ns);
    ht_each_reader (reader, &recorder->readers)
        ht_ledger_reader_read(reader, &recorder->processes, now_ns, has_gone(recorder, reader, is_last), is_last);
    ht_each_reader (reader, &recorder->readers)
        ht_inherited_read(reader, &recorder->readers);
    ht_waits_tick(&recorder->waits, &recorder->readers, now_ns, is_last);

    struct ht_usage usage = {.time_ns = now_ns, .cpu_ns = recorder->processes.cpu_ns};
    ht_resident_measure(&recorder->resident, &recorder->readers, &usage);
    if (!run->lacks_memory) {
        ht_rss_scan_round(&recorder->scans, &recorder->readers, &usage, is_last);
        ht_resident_follow_scans(&recorder->resident, &recorder->readers, &usage);
    }
    usage.heap_high_bytes =
        ht_tree_peak_update(&recorder->peak, &recorder->pending, &recorder->readers, run->duration_ns, now_ns);
    const struct ht_ledger_reader *last = is_last ? last_to_go(recorder) : NULL;
    ht_each_reader (reader, &recorder->readers) {
        bool stays = (reader->is_detaching && ht_ledger_map_is_stopped(&reader->map)) || reader == last;
        if (is_last || ht_ledger_reader_has_gone(reader))
            end_image(recorder, reader, ht_ledger_reader_has_gone(reader) && !stays);
        ht_ledger_reader_add_reading(reader, &recorder->processes, now_ns);
        usage.heap_bytes = ht_plus(usage.heap_bytes, ht_ledger_reader_live_bytes(reader));
    }
    usage.heap_high_bytes = ht_max(usage.heap_high_bytes, usage.heap_bytes);
    ht_lines_update(&recorder->readers);
    ht_pending_commit(&recorder->pending, usage);
    run->duration_ns = now_ns;
    run->peak_resident_bytes = ht_max(run->peak_resident_bytes, usage.resident_high_bytes);

    ht_each_reader (reader, &recorder->readers)
        if (reader->notes & HT_NOTE_PASSES_ON)
            recorder->unrecorded.exec_cause = NULL;
    ht_unrecorded_look(&recorder->unrecorded, has_ledger, recorder);
    ht_each_reader (reader, &recorder->readers)
        if (ht_ledger_reader_has_gone(reader))
            ht_vector_push(&recorder->ended, reader);
    ht_vector_keep(reader, &recorder->readers, !ht_ledger_reader_has_gone(*reader));
}

size_t ht_recorder_drain_events(struct ht_recorder *recorder, int64_t now_ns) {
    size_t most = 0;
    ht_each_reader (reader, &recorder->readers) {
        size_t count = ht_ledger_ring_drain(&reader->ring, now_ns);
        most = ht_max(most, count);
    }
    return most;
}

bool ht_recorder_tick(struct ht_recorder *recorder, int64_t now_ns) {
    const struct ht_capture *capture = recorder->capture;
    size_t records = capture->changes.count + capture->steps.count;
    int64_t resident_bytes = ht_last_usage(capture).resident_bytes;
    tick(recorder, now_ns, false);
    ht_recorder_free_ended(recorder);
    ht_interner_resolve(&recorder->interner, false);
    return capture->changes.count + capture->steps.count != records ||
           ht_last_usage(capture).resident_bytes != resident_bytes;
}

void ht_recorder_finish(struct ht_recorder *recorder, int64_t now_ns) {
    tick(recorder, now_ns, true);
    ht_processes_settle_reapings(&recorder->processes, INT64_MAX, now_ns);
    ht_unrecorded_finish(&recorder->unrecorded);
}
