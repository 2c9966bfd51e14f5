#include "recorder/recorder.h"

#include <errno.h>
#include <signal.h>

#include "recorder/ledger/load_time.h"
#include "recorder/tree/proc.h"

void ht_recorder_init(struct ht_recorder *recorder, struct ht_capture *capture, struct ht_writer *writer,
                      struct ht_resolver *resolver, int64_t origin_ns) {
    *recorder = (struct ht_recorder){.capture = capture,
                                     .origin_ns = origin_ns,
                                     .interner = {capture, writer, resolver},
                                     .pending = {capture, writer},
                                     .processes = {&recorder->interner},
                                     .waits = {&recorder->interner},
                                     .strays = {&recorder->interner}};
}

static void free_followers(ht_ledger_readers *followers) {
    ht_vector_each (follower, followers) {
        ht_waits_forget(*follower);
        ht_ledger_reader_destroy(*follower);
    }
    ht_vector_free(followers);
}

void ht_recorder_free_departed(struct ht_recorder *recorder) {
    free_followers(&recorder->departed);
}

void ht_recorder_deinit(struct ht_recorder *recorder) {
    free_followers(&recorder->departed);
    free_followers(&recorder->followers);
    ht_vector_each (arrival, &recorder->backlog)
        ht_close_at(&arrival->fd);
    ht_vector_free(&recorder->backlog);
    ht_vector_free(&recorder->strays.suspects);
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
    // Asking the allocator would keep its locks for as long as it takes to walk the heap.
    int64_t earlier_bytes = capture->images.count == 1 ? recorder->resident.earlier.private_bytes : 0;
    struct ht_image image = {process, command, .start_ns = start_ns, .earlier_bytes = earlier_bytes};
    return (uint32_t)ht_vector_push(&capture->images, image);
}

static void note_successor(const ht_ledger_readers *followers, const struct ht_ledger_reader *successor,
                           int64_t now_ns) {
    ht_vector_each (each, followers) {
        struct ht_ledger_reader *follower = *each;
        if (follower->process == successor->process && !follower->successor_ns) {
            follower->successor_ns = ht_max(successor->start_ns, 1);
            ht_ledger_ring_flush(&follower->ring, now_ns); // Before any event of the new program.
        }
    }
}

void ht_recorder_admit(struct ht_recorder *recorder, struct ht_arrival *arrival, int64_t now_ns) {
    struct ht_ledger_map map;
    bool is_mapped = ht_ledger_map_init(&map, arrival->fd);
    ht_close_at(&arrival->fd);
    ht_unrecorded_clear(&recorder->strays, arrival->pid);
    if (!is_mapped) {
        ht_interner_warn(&recorder->interner, "process %d was not recorded: its ledger could not be mapped",
                         arrival->pid);
        return;
    }
    int64_t start_ns = ht_run_time(recorder->origin_ns, arrival->greeting.time_ns, 0, now_ns);
    uint32_t process = ht_processes_admit(&recorder->processes, arrival, start_ns);
    uint32_t image = add_image(recorder, process, command_in(recorder, map.memory.header), start_ns);
    struct ht_ledger_reader *follower =
        ht_ledger_reader_create(map, &recorder->interner, &recorder->pending, image, recorder->origin_ns);
    follower->is_forked = arrival->greeting.forked;
    ht_ledger_reader_find_start(follower, &arrival->greeting, &recorder->followers, &recorder->processes);
    follower->rows.stacks.loaded_ns = follower->time.stacks.loaded_ns =
        ht_load_time_of_image(follower, &recorder->followers);
    note_successor(&recorder->followers, follower, now_ns);
    struct ht_process_state *state = &recorder->processes.states.items[process];
    if (!state->cpu_ns && !follower->is_forked && map.memory.header->may_have_earlier_blocks)
        state->cpu_ns = state->earlier_cpu_ns = ht_proc_cpu_ns(arrival->pid);
    ht_rss_scan_set_slack(follower, now_ns);
    ht_vector_push(&recorder->followers, follower);
}

void ht_recorder_admit_some(struct ht_recorder *recorder, int64_t now_ns) {
    ht_arrivals *backlog = &recorder->backlog;
    size_t taken = 0;
    for (size_t gone = 0; taken < backlog->count && gone < HT_MOST_NEW_LEDGERS; taken++) {
        gone += backlog->count > HT_MOST_NEW_LEDGERS && kill(backlog->items[taken].pid, 0) && errno == ESRCH;
        ht_recorder_admit(recorder, &backlog->items[taken], now_ns);
    }
    backlog->count -= taken;
    if (backlog->count)
        memmove(backlog->items, backlog->items + taken, backlog->count * sizeof *backlog->items);
}

// The image that may be about to end the run is kept until a tick after its exit, since only then is it known whether
// it did. A first process that has stopped recording does end the run, however long its request takes to come.
static bool has_gone(const struct ht_recorder *recorder, struct ht_ledger_reader *follower, bool is_last_tick) {
    if (follower->successor_ns)
        return true;
    if (!ht_ledger_map_is_final(&follower->map, follower->pid))
        return false;
    bool is_first = ht_ledger_reader_is_first(follower);
    bool may_end_run =
        (is_first || recorder->followers.count == 1) && (!follower->was_seen_gone || recorder->backlog.count);
    bool is_kept = !is_last_tick && (may_end_run || (is_first && ht_ledger_map_is_stopped(&follower->map)));
    follower->was_seen_gone = !may_end_run || !ht_proc_is_exiting(follower->pid);
    return !is_kept;
}

static void end_image(struct ht_recorder *recorder, struct ht_ledger_reader *follower, bool leaves) {
    ht_ledger_rows_finish(&follower->rows, leaves);
    if (!follower->successor_ns && ht_capture_run(recorder->capture)->cpu_rate)
        ht_ledger_time_finish(&follower->time, follower->cpu_ns,
                              &recorder->processes.states.items[follower->process].charged_cpu_ns);
    if (!ht_ledger_reader_has_gone(follower))
        return;
    recorder->capture->images.items[follower->rows.image].end_ns = follower->end_ns;
    if (follower->successor_ns)
        return;
    struct ht_process *process = ht_processes_edit(&recorder->processes, follower->process);
    process->end_ns = process->end_ns ? process->end_ns : follower->end_ns;
    const struct ht_ledger_header *header = follower->map.memory.header;
    if (ht_acquire(header->exit_time_ns))
        ht_processes_note_exit(&recorder->processes, follower->process, header->exit_status);
    else if (ht_ledger_map_is_stopped(&follower->map))
        process->ending = process->ending ? process->ending : HT_ENDING_STOPPED;
    else
        ht_unrecorded_suspect(&recorder->strays, follower->pid); // It was killed, or is starting another program.
}

// Of the images that have gone by the last tick, the one whose end is the run's: the first process's if it is there.
static const struct ht_ledger_reader *last_to_go(const struct ht_recorder *recorder) {
    const struct ht_ledger_reader *last = NULL;
    ht_vector_each (each, &recorder->followers) {
        const struct ht_ledger_reader *follower = *each;
        if (follower->successor_ns || !ht_ledger_reader_has_gone(follower))
            continue;
        if (ht_ledger_reader_is_first(follower))
            return follower;
        last = !last || follower->end_ns > last->end_ns ? follower : last;
    }
    return last;
}

static bool has_ledger(const void *context, int pid) {
    const struct ht_recorder *recorder = context;
    ht_vector_each (follower, &recorder->followers)
        if ((*follower)->pid == pid)
            return true;
    ht_vector_each (arrival, &recorder->backlog)
        if (arrival->pid == pid)
            return true;
    return false;
}

static void set_departed_apart(struct ht_recorder *recorder) {
    ht_ledger_readers *followers = &recorder->followers;
    size_t kept = 0;
    ht_vector_each (follower, followers) {
        if (ht_ledger_reader_has_gone(*follower))
            ht_vector_push(&recorder->departed, *follower);
        else
            followers->items[kept++] = *follower;
    }
    followers->count = kept;
}

static void tick(struct ht_recorder *recorder, int64_t now_ns, bool is_last) {
    struct ht_run *run = ht_capture_run(recorder->capture);
    const ht_arrivals *backlog = &recorder->backlog;
    ht_processes_settle_reapings(
        &recorder->processes,
        backlog->count ? ht_minus(backlog->items[0].greeting.time_ns, recorder->origin_ns) : INT64_MAX, now_ns);
    ht_vector_each (follower, &recorder->followers)
        ht_ledger_reader_read(*follower, &recorder->processes, now_ns, has_gone(recorder, *follower, is_last), is_last);
    ht_waits_tick(&recorder->waits, &recorder->followers, now_ns, is_last);

    struct ht_usage usage = {.time_ns = now_ns, .cpu_ns = recorder->processes.cpu_ns};
    ht_resident_measure(&recorder->resident, &recorder->followers, &usage);
    if (!run->lacks_memory)
        ht_rss_scan_round(&recorder->scans, &recorder->followers, now_ns, is_last);
    usage.heap_high_bytes =
        ht_tree_peak_update(&recorder->peak, &recorder->pending, &recorder->followers, run->duration_ns, now_ns);
    const struct ht_ledger_reader *last = is_last ? last_to_go(recorder) : NULL;
    ht_vector_each (each, &recorder->followers) {
        struct ht_ledger_reader *follower = *each;
        if (is_last || ht_ledger_reader_has_gone(follower))
            end_image(recorder, follower, ht_ledger_reader_has_gone(follower) && follower != last);
        ht_ledger_reader_add_reading(follower, &recorder->processes, now_ns);
        usage.heap_bytes = ht_plus(usage.heap_bytes, ht_ledger_reader_live_bytes(follower));
    }
    usage.heap_high_bytes = ht_max(usage.heap_high_bytes, usage.heap_bytes);
    ht_pending_commit(&recorder->pending, usage);
    run->duration_ns = now_ns;
    run->peak_resident_bytes = ht_max(run->peak_resident_bytes, usage.resident_high_bytes);

    ht_vector_each (follower, &recorder->followers)
        if ((*follower)->notes & HT_NOTE_PASSES_ON)
            recorder->strays.context.exec_cause = NULL;
    ht_unrecorded_look(&recorder->strays, has_ledger, recorder);
    set_departed_apart(recorder);
}

size_t ht_recorder_drain_events(struct ht_recorder *recorder, int64_t now_ns) {
    size_t most = 0;
    ht_vector_each (follower, &recorder->followers) {
        size_t count = ht_ledger_ring_drain(&(*follower)->ring, now_ns);
        most = ht_max(most, count);
    }
    return most;
}

void ht_recorder_tick(struct ht_recorder *recorder, int64_t now_ns) {
    tick(recorder, now_ns, false);
    ht_recorder_free_departed(recorder);
    ht_interner_resolve(&recorder->interner, false);
}

void ht_recorder_finish(struct ht_recorder *recorder, int64_t now_ns) {
    tick(recorder, now_ns, true);
    ht_processes_settle_reapings(&recorder->processes, INT64_MAX, now_ns);
    ht_unrecorded_finish(&recorder->strays);
}
