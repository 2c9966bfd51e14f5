// The recorder's end of a snapshot, against a clone that sends nonsense.
#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/hash.h"
#include "recorder/snapshots/clone.h"
#include "unit.h"

struct puppet {
    struct ht_clone *clone;
    int connection, file;
};

static struct puppet arrive(struct ht_snapshot_header header) {
    int ends[2], file = memfd_create("snapshot", MFD_ALLOW_SEALING);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(write(file, &header, sizeof header), sizeof header);
    struct puppet puppet = {ht_clone_create(ends[0], dup(file)), ends[1], file};
    if (puppet.clone)
        ht_clone_start_walk(puppet.clone, 0);
    return puppet;
}

static void leave(const struct puppet *puppet) {
    if (puppet->clone)
        ht_clone_destroy(puppet->clone);
    close(puppet->connection);
    close(puppet->file);
}

static enum ht_clone_stage after_report(const struct puppet *puppet, uint64_t state, uint64_t value) {
    struct ht_clone_report report = {state, value};
    assert_int_equal(write(puppet->connection, &report, sizeof report), sizeof report);
    do
        ht_clone_advance(puppet->clone, 0);
    while (puppet->clone->stage == HT_STAGE_ANALYSING);
    return puppet->clone->stage;
}

TEST(a_header_that_makes_no_sense_is_turned_away) {
    const struct ht_snapshot_header headers[] = {{.cause = 3},
                                                 {.records_offset = 9, .records_end = 8, .graph_offset = 9},
                                                 {.records_end = 9, .graph_offset = 8}};
    for (size_t i = 0; i < HT_COUNT(headers); i++) {
        struct puppet puppet = arrive(headers[i]);
        assert_null(puppet.clone);
        leave(&puppet);
    }
}

TEST(a_graph_beyond_the_file_is_not_read) {
    struct puppet puppet = arrive((struct ht_snapshot_header){.records_end = HT_GIB, .graph_offset = HT_GIB});
    assert_int_equal(after_report(&puppet, HT_CLONE_DONE, 0), HT_STAGE_FAILED);
    leave(&puppet);
}

TEST(a_file_that_could_still_change_is_not_read) {
    struct puppet puppet = arrive((struct ht_snapshot_header){.graph_offset = 1});
    void *view = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, puppet.file, 0);
    assert_int_equal(after_report(&puppet, HT_CLONE_DONE, 0), HT_STAGE_FAILED);
    assert_true(puppet.clone && strstr(puppet.clone->error.message, "could not be mapped"));
    munmap(view, 1);
    leave(&puppet);
}

TEST(any_report_but_progress_ends_a_clone_that_has_written_no_graph) {
    for (uint64_t state_sent = HT_CLONE_DONE; state_sent < 16; state_sent++) {
        struct puppet puppet = arrive((struct ht_snapshot_header){.graph_offset = 1});
        assert_int_equal(after_report(&puppet, HT_CLONE_WALKING, 7), HT_STAGE_WALKING);
        assert_int_equal(puppet.clone->objects, 7);
        assert_int_equal(after_report(&puppet, state_sent, ht_hash_mix(state_sent)), HT_STAGE_FAILED);
        assert_int_equal(puppet.clone->connection, -1);
        leave(&puppet);
    }
}

TEST(a_clone_that_falls_silent_is_given_up) {
    struct puppet puppet = arrive((struct ht_snapshot_header){0});
    ht_clone_advance(puppet.clone, HT_SECOND);
    assert_int_equal(puppet.clone->stage, HT_STAGE_WALKING);
    ht_clone_advance(puppet.clone, 60 * HT_SECOND);
    assert_int_equal(puppet.clone->stage, HT_STAGE_FAILED);
    leave(&puppet);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_that_makes_no_sense_is_turned_away),
        cmocka_unit_test(a_graph_beyond_the_file_is_not_read),
        cmocka_unit_test(a_file_that_could_still_change_is_not_read),
        cmocka_unit_test(any_report_but_progress_ends_a_clone_that_has_written_no_graph),
        cmocka_unit_test(a_clone_that_falls_silent_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
