// Starting, stopping and resetting, with no output.
#include <dirent.h>
#include <sys/prctl.h>

#include "api_calls.h"

#define TIB ((uint64_t)1 << 40)
#define REFUSES(allowed, ...) FAILS(api.start(OPTIONS(__VA_ARGS__), &error), HEAPTIDE_BAD_ARGUMENT, allowed)

STEP void it_is_dormant_until_started(void) {
    void *block = hold(MIB);
    api.note_alloc(block, 8);
    CHECK(!api.active() && !is_recorded(block));
    EQUAL(stats().level, HEAPTIDE_LEVEL_DEFAULT);
    HOLDS(stats(), total, 0, 0);
    struct heaptide_stack top;
    EQUAL(api.top_stacks(&top, 1, sizeof top), 0);
}

STEP void without_options_it_counts_with_stacks(void) {
    EQUAL(api.start(NULL, NULL), HEAPTIDE_OK);
    CHECK(api.active() && api.stacks_enabled());
    EQUAL(stats().level, HEAPTIDE_LEVEL_COUNT);
    EQUAL(api.flush(NULL), HEAPTIDE_OK);
    EQUAL(api.stop(NULL), HEAPTIDE_OK);
    CHECK(!api.active());
}

STEP void starting_twice_and_stopping_when_stopped_fail_harmlessly(void) {
    FAILS(api.stop(&error), HEAPTIDE_BAD_STATE, "record");
    START();
    hold(100);
    FAILS(api.start(OPTIONS(.level = HEAPTIDE_LEVEL_SAMPLE), &error), HEAPTIDE_BAD_STATE, "already");
    EQUAL(error.os_errno, 0);
    EQUAL(api.start(NULL, NULL), HEAPTIDE_BAD_STATE);
    hold(100);
    HOLDS(stats(), live, 200, 2);
    STOP();
    EQUAL(api.stop(NULL), HEAPTIDE_BAD_STATE);
}

STEP void an_option_out_of_range_is_refused_with_what_is_allowed(void) {
    REFUSES("1 to 4096", .depth = 4097);
    REFUSES("1 to 1099511627776", .sample_bytes = TIB + 1);
    REFUSES("1 to 1099511627776", .track_above_bytes = TIB + 1);
    REFUSES("1 to 1048576", .reservoir = 1048577);
    REFUSES("count", .reservoir = 1, .level = HEAPTIDE_LEVEL_SAMPLE);
    REFUSES("1000000 to 3600000000000", .path = "out.heaptide", .interval_ns = 999999);
    REFUSES("1000000 to 3600000000000", .path = "out.heaptide", .interval_ns = 3600000000001);
    REFUSES("from 4096", .path = "out.heaptide", .max_capture_bytes = 4 * KIB - 1);
    REFUSES("65536 to 4294967296", .max_ledger_bytes = 64 * KIB - 1);
    REFUSES("65536 to 4294967296", .max_ledger_bytes = 4096 * MIB + 1);
    REFUSES("exact", .path = "out.heaptide", .events = true, .level = HEAPTIDE_LEVEL_COUNT);
    REFUSES("events", .events = true);
    // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
    REFUSES("level", .level = 4);
    REFUSES("stacks", .stacks = 3);
    REFUSES("native", .native = 3);
    REFUSES("children", .children = 3);
    // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
    CHECK(!api.active() && access("out.heaptide", F_OK) != 0);
}

STEP void the_ends_of_each_range_are_allowed(void) {
    const struct heaptide_options *ends[] = {
        OPTIONS(.depth = 1, .sample_bytes = 1, .track_above_bytes = 1, .reservoir = 1, .max_ledger_bytes = 64 * KIB),
        OPTIONS(.depth = 4096, .sample_bytes = TIB, .track_above_bytes = TIB, .reservoir = 1048576,
                .max_ledger_bytes = 4096 * MIB),
    };
    for (size_t i = 0; i < COUNT(ends); i++) {
        SUCCEEDS(api.start(ends[i], &error));
        hold(100);
        hold(MIB);
        HOLDS(stats(), live, MIB + 100, 2);
        STOP();
    }
}

STEP void a_struct_without_its_size_is_refused(void) {
    FAILS(api.start(&(struct heaptide_options){0}, &error), HEAPTIDE_BAD_ARGUMENT, "struct_size");
    FAILS(api.stats(&(struct heaptide_stats){0}, &error), HEAPTIDE_BAD_ARGUMENT, "struct_size");
}

STEP void an_older_struct_is_neither_read_nor_written_past_its_size(void) {
    struct heaptide_options options;
    memset(&options, 0xff, sizeof options);
    memset(&options, 0, offsetof(struct heaptide_options, level));
    options.struct_size = offsetof(struct heaptide_options, level);
    SUCCEEDS(api.start(&options, &error));
    void *block = hold(MIB);

    struct heaptide_stats old;
    memset(&old, 0xff, sizeof old);
    old.struct_size = offsetof(struct heaptide_stats, peak_bytes);
    SUCCEEDS(api.stats(&old, &error));
    HOLDS(old, live, MIB, 1);
    EQUAL(old.struct_size, offsetof(struct heaptide_stats, peak_bytes));
    CHECK(is_all(&old.peak_bytes, sizeof old - old.struct_size, 0xff));

    struct heaptide_block found = {.struct_size = offsetof(struct heaptide_block, thread), .thread = 7};
    CHECK(api.lookup(block, &found) && found.size == MIB && found.thread == 7);

    hold(2 * MIB);
    struct {
        heaptide_stack_id id;
        uint64_t bytes;
    } top[3] = {[2] = {7, 7}};
    EQUAL(api.top_stacks((void *)top, 2, sizeof *top), 2);
    CHECK(top[0].bytes == 2 * MIB && top[1].bytes == MIB && top[2].id == 7);
}

#define NEWER(type)                                                                                                    \
    struct {                                                                                                           \
        type known;                                                                                                    \
        uint64_t added;                                                                                                \
    }

STEP void a_newer_struct_works_while_what_it_added_is_zero(void) {
    NEWER(struct heaptide_options) options = {{.struct_size = sizeof options, .level = HEAPTIDE_LEVEL_EXACT}, 1};
    FAILS(api.start(&options.known, &error), HEAPTIDE_BAD_ARGUMENT, "version");
    options.added = 0;
    SUCCEEDS(api.start(&options.known, &error));
    hold(200);
    hold(100);
    NEWER(struct heaptide_stats) newer = {{.struct_size = sizeof newer}};
    SUCCEEDS(api.stats(&newer.known, &error));
    CHECK(newer.known.level == HEAPTIDE_LEVEL_EXACT && newer.known.live_bytes == 300 && newer.added == 0);
    NEWER(struct heaptide_stack) top[2] = {0};
    EQUAL(api.top_stacks(&top->known, 2, sizeof *top), 2);
    CHECK(top[0].known.bytes == 200 && top[1].known.bytes == 100 && top[0].added == 0 && top[1].added == 0);
}

static size_t entries_in(const char *path) {
    DIR *folder = opendir(path);
    CHECK(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

STEP void without_an_output_there_is_no_file_process_thread_or_descriptor(void) {
    // Now even a process that detached itself would be our child.
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    size_t files = entries_in("."), descriptors = entries_in("/proc/self/fd");
    START();
    hold(MIB);
    SUCCEEDS(api.flush(&error));
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    EQUAL(entries_in("/proc/self/task"), 2 + 1);
    EQUAL(entries_in("/proc/self/fd"), descriptors);
    STOP();
    EQUAL(entries_in("."), files);
}

STEP void the_figures_stay_as_they_were_at_the_stop_until_the_next_start(void) {
    START();
    void *block = hold(MIB);
    STOP();
    free(block);
    hold(100);
    EQUAL(stats().level, HEAPTIDE_LEVEL_COUNT);
    HOLDS(stats(), live, MIB, 1);
    struct heaptide_stack top;
    CHECK(api.top_stacks(&top, 1, sizeof top) == 1 && top.bytes == MIB);
    START(.level = HEAPTIDE_LEVEL_EXACT);
    HOLDS(stats(), live, 0, 0);
    HOLDS(stats(), peak, 0, 0);
    HOLDS(stats(), total, 0, 0);
}

STEP void blocks_from_before_the_start_are_never_counted(void) {
    void *never_seen[] = {hold(100), hold(MIB)};
    START();
    void *seen_earlier[] = {hold(100), hold(MIB), hold(50)};
    STOP();
    START();
    hold(7);
    for (size_t i = 0; i < 2; i++) {
        CHECK(!is_recorded(seen_earlier[i]));
        free(never_seen[i]);
        free(seen_earlier[i]);
    }
    HOLDS(stats(), live, 7, 1);
    keep(realloc(seen_earlier[2], 60));
    HOLDS(stats(), live, 67, 2);
}

STEP void reset_clears_the_totals_and_lowers_the_peak_to_what_is_live(void) {
    START();
    void *kept = hold(1000);
    churn(3, MIB);
    SUCCEEDS(api.reset(&error));
    HOLDS(stats(), live, 1000, 1);
    HOLDS(stats(), peak, 1000, 1);
    HOLDS(stats(), total, 0, 0);
    churn(2, 500);
    free(kept);
    HOLDS(stats(), live, 0, 0);
    HOLDS(stats(), peak, 1500, 2);
    HOLDS(stats(), total, 1000, 2);
}

static void *inherited;

static void count_afresh_and_stop(void) {
    CHECK(api.active() && !is_recorded(inherited));
    EQUAL(stats().level, HEAPTIDE_LEVEL_EXACT);
    free(inherited);
    hold(30);
    HOLDS(stats(), live, 30, 1);
    HOLDS(stats(), peak, 30, 1);
    STOP();
}

STEP void a_forked_child_records_afresh_with_the_same_options(void) {
    START(.level = HEAPTIDE_LEVEL_EXACT);
    inherited = hold(1000);
    in_forked_child(count_afresh_and_stop);
    CHECK(api.active());
    HOLDS(stats(), live, 1000, 1);
    HOLDS(stats(), total, 1000, 1);
}

static void be_inactive(void) {
    CHECK(!api.active());
}

STEP void a_forked_child_is_not_recorded_if_children_are_off(void) {
    START(.children = HEAPTIDE_OFF);
    in_forked_child(be_inactive);
}

MAIN(SCENARIO(it_is_dormant_until_started), SCENARIO(without_options_it_counts_with_stacks),
     SCENARIO(starting_twice_and_stopping_when_stopped_fail_harmlessly),
     SCENARIO(an_option_out_of_range_is_refused_with_what_is_allowed), SCENARIO(the_ends_of_each_range_are_allowed),
     SCENARIO(a_struct_without_its_size_is_refused),
     SCENARIO(an_older_struct_is_neither_read_nor_written_past_its_size),
     SCENARIO(a_newer_struct_works_while_what_it_added_is_zero),
     SCENARIO(without_an_output_there_is_no_file_process_thread_or_descriptor),
     SCENARIO(the_figures_stay_as_they_were_at_the_stop_until_the_next_start),
     SCENARIO(blocks_from_before_the_start_are_never_counted),
     SCENARIO(reset_clears_the_totals_and_lowers_the_peak_to_what_is_live),
     SCENARIO(a_forked_child_records_afresh_with_the_same_options),
     SCENARIO(a_forked_child_is_not_recorded_if_children_are_off))
