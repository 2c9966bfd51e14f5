// Folding and abridging, on puppets and by a clock that the tests set.
#include <math.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "capture/compact.h"
#include "capture/reader.h"
#include "capture/rss_scans.h"
#include "capture/timeline.h"
#include "profile/overview.h"
#include "puppet_ledger.h"
#include "recorder/tree/folds.h"
#include "unit.h"

#define MINUTE_NS (60 * HT_SECOND)
#define HOUR_NS (60 * MINUTE_NS)

enum { STEADY_LINE = 1, LEAK_LINE, LEAK_BYTES = 100000, STEADY_BYTES = 1 << 20, LARGE_BYTES = 1 << 30 };

struct server {
    struct stage stage;
    char path[32];
    bool folds;
    struct puppet master;
    int64_t now_ns, allocated_bytes, started;
    uint64_t most_file_bytes, most_memory_bytes;
};

struct worker {
    struct puppet puppet;
    int pid;
    uint32_t steady, leak;
};

static struct ht_error error;

static void start_server(struct server *server, uint64_t max_bytes, bool folds) {
    *server = (struct server){.path = "/tmp/heaptide-folds-XXXXXX", .folds = folds};
    stage_init(&server->stage, mkstemp(server->path), server->path, max_bytes);
    server->stage.writer->spares_memory = true;
    ht_capture_run(&server->stage.capture)->has_details = true;
    server->master = puppet_start(&server->stage.recorder, PUPPET_PID, 0);
}

static uint64_t memory_of(const struct ht_capture *capture) {
    uint64_t bytes = capture->text.count + capture->changes.count;
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        bytes += ht_table_records(capture, table)->count * ht_tables[table].record_size;
    return bytes;
}

static void note_sizes(struct server *server) {
    struct stat status;
    assert_int_equal(stat(server->path, &status), 0);
    server->most_file_bytes = ht_max(server->most_file_bytes, (uint64_t)status.st_size);
    server->most_memory_bytes = ht_max(server->most_memory_bytes, memory_of(&server->stage.capture));
}

static void tick(struct server *server, int64_t after_ns) {
    HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
    ht_recorder_tick(&server->stage.recorder, server->now_ns += after_ns);
    if (server->folds)
        ht_fold_if_due(&server->stage.recorder, &renumbering);
    assert_true(ht_writer_tick(server->stage.writer, &error));
    note_sizes(server);
}

// Returns the capture as its file has it.
static struct ht_capture stop_server(struct server *server) {
    puppet_end(&server->master);
    ht_recorder_finish(&server->stage.recorder, ++server->now_ns);
    ht_capture_run(&server->stage.capture)->complete = true;
    assert_true(ht_writer_flush(server->stage.writer, &error) && ht_writer_rewrite(server->stage.writer, &error));
    note_sizes(server);
    struct ht_capture saved;
    assert_true(ht_capture_open(&saved, server->path, &error));
    stage_deinit(&server->stage);
    unlink(server->path);
    return saved;
}

static void allocate(struct server *server, struct puppet *puppet, uint32_t row, int64_t bytes) {
    puppet_count(puppet, row, bytes, server->now_ns + 1);
    server->allocated_bytes += ht_max(bytes, 0);
}

static uint32_t row_at(struct puppet *puppet, uint32_t line) {
    return puppet_row(puppet, puppet_node(puppet, 0, HT_FRAME_PYTHON, line), 1);
}

static struct worker start_worker(struct server *server, const char *command) {
    struct worker worker = {.pid = PUPPET_PID + (int)++server->started};
    struct ht_recorder *recorder = &server->stage.recorder;
    worker.puppet = puppet_start(recorder, worker.pid, server->now_ns + 1);
    ht_processes_edit(&recorder->processes, (uint32_t)recorder->capture->processes.count - 1)->command =
        ht_interner_string(&recorder->interner, command);
    worker.steady = row_at(&worker.puppet, STEADY_LINE);
    worker.leak = row_at(&worker.puppet, LEAK_LINE);
    allocate(server, &worker.puppet, worker.steady, STEADY_BYTES);
    return worker;
}

static void end_worker(struct server *server, struct worker *worker, int wait_status) {
    worker->puppet.header->exit_time_ns = server->now_ns + 2;
    puppet_end(&worker->puppet);
    ht_processes_note_reaped(&server->stage.recorder.processes,
                             (struct ht_reaping){0, worker->pid, wait_status, server->now_ns + 2});
}

static const struct ht_process *process_with(const struct ht_capture *capture, int64_t pid) {
    return ht_selection_process(&(struct ht_selection){.pid = (uint32_t)pid}, capture);
}

static int64_t total(const struct ht_capture *capture, struct ht_selection selection) {
    return ht_view_total(capture, &selection, selection.view).tally.bytes;
}

static uint32_t line_of(const struct ht_capture *capture, uint32_t row) {
    uint32_t frame = capture->nodes.items[capture->rows.items[row].node].frame;
    return capture->symbols.items[capture->frames.items[frame].symbol].line;
}

static void expect_the_leak_in_every_life(const struct ht_capture *capture, int64_t least_lives, double bytes_per_ns) {
    int64_t lives = 0, lived_ns = 0, rising[LEAK_LINE + 1] = {0}, growth = 0;
    ht_vector_each (image, &capture->images) {
        lives += image->life_count;
        lived_ns += image->lived_ns;
    }
    ht_vector_each (curve, &capture->life_curves) {
        uint32_t line = line_of(capture, curve->row);
        rising[line <= LEAK_LINE ? line : 0] += curve->rising_count;
        growth += line == LEAK_LINE ? curve->bytes[6] - curve->bytes[1] : 0;
    }
    assert_true(lives >= least_lives);
    assert_true(rising[LEAK_LINE] >= lives - lives / 100);
    assert_int_equal(rising[STEADY_LINE] + rising[0], 0);
    assert_true(fabs((double)growth / ((double)lived_ns * 5 / (double)HT_LIFE_PARTS) / bytes_per_ns - 1) < 0.05);
}

enum { LARGE = 500, KILLED = 900, ROWS = 12 }; // The first two are workers' numbers.

static void replace_worker(struct server *server, struct worker *worker) {
    if (worker->pid)
        end_worker(server, worker, worker->pid == PUPPET_PID + KILLED ? SIGKILL : 0);
    *worker = start_worker(server, "serve --port 80");
    if (server->started == LARGE)
        allocate(server, &worker->puppet, worker->steady, LARGE_BYTES);
    for (uint32_t line = LEAK_LINE + 1; line <= ROWS; line++)
        allocate(server, &worker->puppet, row_at(&worker->puppet, line), line);
}

TEST(a_month_of_recycled_workers_stays_bounded_and_loses_no_total) {
    enum { WORKERS = 4, TICKS_IN_LIFE = 16, TICKS = 30 * 24 * TICKS_IN_LIFE };
    const uint64_t cap_bytes = 256 * HT_KIB;
    struct server server;
    start_server(&server, cap_bytes, true);
    struct worker workers[WORKERS] = {0};
    uint64_t first_half_memory_bytes = 0;
    for (int64_t i = 0; i < TICKS; i++) {
        for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
            if (i % TICKS_IN_LIFE == (worker - workers) * (TICKS_IN_LIFE / WORKERS))
                replace_worker(&server, worker);
            if (worker->pid)
                allocate(&server, &worker->puppet, worker->leak, LEAK_BYTES);
        }
        tick(&server, HOUR_NS / TICKS_IN_LIFE);
        first_half_memory_bytes = i < TICKS / 2 ? server.most_memory_bytes : first_half_memory_bytes;
    }
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        end_worker(&server, worker, 0);
    struct ht_capture saved = stop_server(&server);

    assert_in_range(server.most_file_bytes, 1, cap_bytes);
    assert_in_range(server.most_memory_bytes, 1, first_half_memory_bytes + first_half_memory_bytes / 10);
    assert_int_equal(ht_capture_process_count(&saved), server.started + 1);
    assert_int_equal(total(&saved, (struct ht_selection){HT_VIEW_ALLOCATED}), server.allocated_bytes);
    assert_int_equal(total(&saved, (struct ht_selection){HT_VIEW_PEAK}), ht_capture_run(&saved)->peak_bytes);
    assert_int_equal(total(&saved, (struct ht_selection){HT_VIEW_PEAK, .pid = PUPPET_PID + LARGE}),
                     LARGE_BYTES + STEADY_BYTES + TICKS_IN_LIFE * LEAK_BYTES + ROWS * (ROWS + 1) / 2 - 3);
    assert_int_equal(process_with(&saved, PUPPET_PID + KILLED)->code, SIGKILL);
    expect_the_leak_in_every_life(&saved, server.started * 9 / 10, (double)(TICKS_IN_LIFE * LEAK_BYTES) / HOUR_NS);
    ht_capture_deinit(&saved);
}

static void take_rss_scan(struct server *server, const struct worker *worker, int64_t untouched_bytes) {
    struct ht_recorder *recorder = &server->stage.recorder;
    ht_vector_each (each, &recorder->readers) {
        struct ht_ledger_rows *rows = &(*each)->rows;
        if ((*each)->pid != worker->pid)
            continue;
        struct ht_rss_scan scan = {
            rows->image, server->now_ns + HT_SECOND, {worker->puppet.live_bytes - untouched_bytes}};
        ht_vector_push(&recorder->capture->scans, scan);
        uint32_t row = ht_ledger_rows_find(rows, worker->steady);
        ht_pending_step(&recorder->pending, HT_SERIES_UNTOUCHED, row, (struct ht_tally){untouched_bytes});
        ht_pending_step(&recorder->pending, HT_SERIES_NATIVE_TIME, row, (struct ht_tally){worker->pid, HT_ONE_BLOCK});
    }
}

static void act_at_random(struct server *server, struct worker *worker, uint64_t i, uint64_t random) {
    if (worker->pid && random % 3) {
        end_worker(server, worker, random % 7 ? 0 : (int)(random % 13 + 1));
        worker->pid = 0;
    } else if (worker->pid) {
        allocate(server, &worker->puppet, worker->leak, (int64_t)(random >> 40) + (int64_t)i * 4000);
    } else {
        ht_auto_free char *command = random % 2 ? ht_format("cc%d -c %zu.c", (int)(random % 99), (size_t)i) : NULL;
        *worker = start_worker(server, command ? command : "serve");
        take_rss_scan(server, worker, (int64_t)(random % 1000));
    }
}

// Workers of many commands come and go at random, beside a master that keeps allocating.
static struct ht_capture record_at_random(bool folds) {
    enum { WORKERS = 6, TICKS = 480 };
    struct server server;
    start_server(&server, HT_GIB, folds);
    struct worker workers[WORKERS] = {0};
    for (uint64_t i = 0, random = 1; i < TICKS; i++) {
        for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
            random = ht_hash_mix(random + 1);
            act_at_random(&server, worker, i, random);
        }
        if (i % 50 == 0)
            allocate(&server, &server.master, row_at(&server.master, (uint32_t)i), 1000);
        tick(&server, HT_SECOND);
    }
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        if (worker->pid)
            end_worker(&server, worker, 0);
    return stop_server(&server);
}

static int64_t sum_of_ends(const struct ht_capture *capture) {
    int64_t bytes = 0;
    ht_vector_each (row, &capture->rows)
        bytes += row->end.bytes;
    return bytes;
}

static void expect_equal_totals(const struct ht_capture *capture, const struct ht_capture *whole) {
    static const enum ht_view views[] = {HT_VIEW_PEAK, HT_VIEW_END, HT_VIEW_ALLOCATED, HT_VIEW_CPU};
    for (size_t i = 0; i < HT_COUNT(views); i++)
        assert_int_equal(total(capture, (struct ht_selection){views[i]}),
                         total(whole, (struct ht_selection){views[i]}));
    assert_int_equal(sum_of_ends(capture), sum_of_ends(whole));
    assert_int_equal(ht_capture_process_count(capture), ht_capture_process_count(whole));
}

static void expect_abridging_to_keep_totals(const struct ht_capture *whole, uint64_t cap_bytes) {
    struct ht_capture copy, abridged;
    struct ht_encoder encoder = {0};
    ht_capture_copy(&copy, whole, true);
    ht_encode_compact(&encoder, &copy, &(struct ht_compact_request){cap_bytes});
    ht_encode_mark(&encoder, HT_CHUNK_COMMIT);
    assert_in_range(encoder.out.count, 1, cap_bytes);
    assert_true(ht_capture_parse(&abridged, encoder.out.items, encoder.out.count, &error));
    expect_equal_totals(&abridged, whole);
    ht_capture_deinit(&abridged);
    ht_capture_deinit(&copy);
    ht_encoder_deinit(&encoder);
}

static int64_t count_with_signal(const struct ht_capture *capture, uint32_t signal_number) {
    int64_t count = 0;
    ht_vector_each (process, &capture->processes)
        count += process->ending == HT_ENDING_KILLED && process->code == signal_number ? ht_process_count(process) : 0;
    return count;
}

TEST(folding_changes_no_figure_of_the_tree_and_abridging_no_total) {
    struct ht_capture whole = record_at_random(false);
    struct ht_capture folded = record_at_random(true);
    assert_true(folded.processes.count < whole.processes.count - 700);
    assert_true(folded.strings.count < whole.strings.count - 200);
    expect_equal_totals(&folded, &whole);
    for (uint32_t signal_number = 1; signal_number <= 13; signal_number++)
        assert_int_equal(count_with_signal(&folded, signal_number), count_with_signal(&whole, signal_number));
    assert_int_equal(ht_fullest_rss_scan_ns(&folded, NULL, 0, INT64_MAX),
                     ht_fullest_rss_scan_ns(&whole, NULL, 0, INT64_MAX));
    for (int64_t time_ns = HT_SECOND; time_ns < ht_capture_run(&whole)->duration_ns; time_ns += 7 * HT_SECOND) {
        struct ht_selection moment = {HT_VIEW_MOMENT, time_ns}, window = {HT_VIEW_CPU, 0, true, time_ns, INT64_MAX};
        assert_int_equal(total(&folded, moment), total(&whole, moment));
        assert_int_equal(total(&folded, window), total(&whole, window));
        assert_int_equal(ht_explain_resident(&folded, &moment, time_ns + 5).resident_bytes,
                         ht_explain_resident(&whole, &moment, time_ns + 5).resident_bytes);
    }
    for (uint64_t cap_bytes = 4 * HT_KIB; cap_bytes <= 64 * HT_KIB; cap_bytes *= 2)
        expect_abridging_to_keep_totals(&whole, cap_bytes);
    ht_capture_deinit(&folded);
    ht_capture_deinit(&whole);
}

TEST(a_fold_leaves_the_strings_of_a_notebooks_cells_as_they_are) {
    struct server server;
    start_server(&server, HT_MIB, true);
    struct ht_interner *interner = &server.stage.recorder.interner;
    uint32_t file = ht_interner_string(interner, "cell.py");
    *ht_map_insert(&interner->notebook.ids, file) = 1;
    while (!ht_capture_has_folds(interner->capture)) {
        for (int i = 0; i < 100; i++) {
            struct worker worker = start_worker(&server, "serve");
            end_worker(&server, &worker, 0);
        }
        tick(&server, HT_SECOND);
    }
    assert_string_equal(ht_capture_string(interner->capture, file), "cell.py");
    struct ht_capture saved = stop_server(&server);
    ht_capture_deinit(&saved);
}

static uint32_t random_string(struct ht_interner *interner, uint64_t seed) {
    char text[1000];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)('!' + ht_hash_mix(seed * sizeof text + i) % 90);
    return ht_interner_bytes(interner, text, sizeof text);
}

TEST(names_threads_modules_and_warnings_without_end_stay_within_both_limits) {
    const uint64_t cap_bytes = 4 * HT_KIB, interner_bytes = 256 * HT_KIB;
    struct server server;
    start_server(&server, cap_bytes, true);
    struct ht_interner *interner = &server.stage.recorder.interner;
    struct ht_ledger_time *time = &server.stage.recorder.readers.items[0]->time;
    interner->max_bytes = interner_bytes;
    enum { ROUNDS = 3000 };
    for (uint32_t i = 1; i <= ROUNDS; i++) {
        uint32_t name = random_string(interner, i);
        uint32_t python = ht_interner_named_frame(interner, HT_FRAME_PYTHON, (struct ht_symbol){name, name, i});
        uint32_t native = ht_interner_native_frame(interner, (struct ht_frame){HT_FRAME_NATIVE, 0, name, name, i}, 0);
        uint32_t node = ht_interner_node(interner, ht_interner_node(interner, 0, python), native);
        uint32_t row =
            ht_ledger_time_row(time, ht_ledger_time_thread(time, ht_capture_string(interner->capture, name)), node);
        ht_pending_step(&server.stage.recorder.pending, HT_SERIES_NATIVE_TIME, row, (struct ht_tally){1000});
        if (i > ROUNDS - 100)
            ht_interner_warn(interner, "%s", ht_capture_string(interner->capture, i % 100 + 10));
        if (i % 100 == 0)
            tick(&server, HT_SECOND);
    }
    assert_non_null(
        strstr(ht_capture_string(interner->capture, interner->capture->warnings.items[1].text), "[capture full]"));
    struct ht_capture saved = stop_server(&server);
    assert_in_range(server.most_file_bytes, 1, cap_bytes);
    assert_in_range(server.most_memory_bytes, 1, 3 * interner_bytes / 2);
    assert_int_equal(total(&saved, (struct ht_selection){HT_VIEW_CPU}), ROUNDS * 1000);
    ht_capture_deinit(&saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_month_of_recycled_workers_stays_bounded_and_loses_no_total),
        cmocka_unit_test(folding_changes_no_figure_of_the_tree_and_abridging_no_total),
        cmocka_unit_test(a_fold_leaves_the_strings_of_a_notebooks_cells_as_they_are),
        cmocka_unit_test(names_threads_modules_and_warnings_without_end_stay_within_both_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
