#include "base/file.h"
#include "base/hash.h"
#include "capture/encoder.h"
#include "capture/reader.h"
#include "puppet_ledger.h"
#include "unit.h"

enum { TICKS = 12 };

static struct ht_error error;

// Records a short run, and returns its file as it was appended. `live` gets the heap at each tick.
static ht_buffer recorded(struct stage *stage, int64_t live[TICKS + 1]) {
    ht_auto_close int fd = memfd_create("capture", 0);
    stage_init(stage, dup(fd), NULL, HT_MIB);
    struct puppet puppet = puppet_start(&stage->recorder, PUPPET_PID, 0);
    uint32_t node = 0, row = 0;
    for (uint32_t tick = 1; tick <= TICKS; tick++) {
        if (row)
            puppet_count(&puppet, row, -7, tick);
        for (uint32_t i = 0; i < tick * tick; i++)
            node = puppet_node(&puppet, node, i % 2 ? HT_FRAME_PYTHON : HT_FRAME_NATIVE, i);
        row = puppet_row(&puppet, node, (uint16_t)tick);
        puppet_count(&puppet, row, (int64_t)(ht_hash_mix(tick) >> 24), tick);
        live[tick] = puppet.live_bytes;
        if (tick < TICKS)
            ht_recorder_tick(&stage->recorder, tick);
        else
            ht_recorder_finish(&stage->recorder, tick);
        ht_capture_run(&stage->capture)->complete = tick == TICKS;
        assert_true(ht_writer_flush(stage->writer, &error));
    }
    puppet_end(&puppet);
    ht_buffer file = {0};
    assert_true(lseek(fd, 0, SEEK_SET) == 0 && ht_read_up_to(fd, &file, SIZE_MAX));
    return file;
}

TEST(what_is_written_is_read_back_field_for_field) {
    struct stage stage;
    ht_auto_vector ht_buffer file = recorded(&stage, (int64_t[TICKS + 1]){0});
    struct ht_capture read;
    assert_true(ht_capture_parse(&read, file.items, file.count, &error));
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        size_t count = ht_table_records(&stage.capture, table)->count;
        assert_int_equal(ht_table_records(&read, table)->count, count);
        for (size_t id = 0; id < count; id++)
            for (const struct ht_field *field = ht_tables[table].fields; field->size; field++)
                assert_memory_equal((char *)ht_table_record(&read, table, id) + field->offset,
                                    (char *)ht_table_record(&stage.capture, table, id) + field->offset, field->size);
    }
    assert_memory_equal(read.text.items, stage.capture.text.items, stage.capture.text.count);
    assert_memory_equal(read.changes.items, stage.capture.changes.items, stage.capture.changes.count);
    ht_capture_deinit(&read);
    stage_deinit(&stage);
}

// Returns the number of ticks.
static size_t expect_a_true_moment(const ht_buffer *file, size_t length, const int64_t *live) {
    struct ht_capture read;
    assert_true(ht_capture_parse(&read, file->items, length, &error));
    size_t ticks = read.ticks.count - 1;
    int64_t live_bytes = 0, peak_bytes = 0;
    ht_vector_each (row, &read.rows) {
        live_bytes += row->live.bytes;
        peak_bytes += row->tree_peak.bytes;
    }
    assert_int_equal(live_bytes, live[ticks]);
    assert_int_equal(peak_bytes, ht_capture_run(&read)->peak_bytes);
    assert_false(ht_capture_run(&read)->complete);
    ht_capture_deinit(&read);
    return ticks;
}

TEST(a_file_that_is_cut_or_damaged_at_any_byte_opens_up_to_a_whole_tick) {
    struct stage stage;
    int64_t live[TICKS + 1] = {0};
    ht_auto_vector ht_buffer file = recorded(&stage, live);
    for (size_t length = 1, last_ticks = 0, commit_end = 0; length < file.count; length++) {
        size_t ticks = expect_a_true_moment(&file, length, live);
        assert_in_range(ticks, last_ticks, TICKS);
        // A commit counts from its first byte if it is cut, and not at all if it is damaged.
        commit_end = ticks > last_ticks ? length - 1 + sizeof(struct ht_chunk_header) : commit_end;
        last_ticks = ticks;
        if (length < sizeof(struct ht_file_header))
            continue;
        file.items[length] ^= 0x10;
        assert_int_equal(expect_a_true_moment(&file, file.count, live), ticks - (length < commit_end));
        file.items[length] ^= 0x10;
    }
    stage_deinit(&stage);
}

// A file whose one data chunk has a section of these numbers, after a chunk of an unknown type.
static bool parse_section(struct ht_capture *read, uint64_t table, uint64_t fields, uint64_t count,
                          const ht_buffer *body) {
    struct ht_encoder encoder = {0};
    ht_encode_file_header(&encoder);
    ht_encode_mark(&encoder, (enum ht_chunk_type)99); // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
    ht_put_varint(&encoder.sections, table);
    ht_put_varint(&encoder.sections, fields);
    ht_put_varint(&encoder.sections, count);
    ht_put_run(&encoder.sections, body->items, body->count);
    ht_encode_mark(&encoder, HT_CHUNK_COMMIT);
    bool opens = ht_capture_parse(read, encoder.out.items, encoder.out.count, &error);
    ht_encoder_deinit(&encoder);
    return opens;
}

#define BYTES(...) (&(ht_buffer){(uint8_t[]){__VA_ARGS__}, sizeof (uint8_t[]){__VA_ARGS__}})

TEST(chunks_tables_and_fields_of_a_later_release_are_skipped) {
    struct ht_capture read;
    assert_true(parse_section(&read, 77, 1, 1, BYTES(1, 2, 3)));
    ht_capture_deinit(&read);
    assert_true(parse_section(&read, HT_TABLE_STRINGS, 1, 2, BYTES(0, 9, 1, 'a', 0, 9, 1, 'b')));
    assert_string_equal(ht_capture_string(&read, 2), "b");
    ht_capture_deinit(&read);
}

TEST(absurd_counts_ids_and_depths_are_refused) {
    struct ht_capture read;
    assert_false(parse_section(&read, HT_TABLE_NODES, 2, UINT64_MAX, BYTES(0, 0, 0)));
    assert_false(parse_section(&read, HT_TABLE_NODES, UINT64_MAX, 1, BYTES(0, 0, 0)));
    assert_false(parse_section(&read, HT_TABLE_NODES, 2, 1, BYTES(0, 2, 0))); // Its own parent.
    assert_false(parse_section(&read, HT_TABLE_NODES, 2, 1, BYTES(0, 0, 2))); // No such frame.
    assert_false(parse_section(&read, HT_TABLE_NODES, 2, 1, BYTES(5, 0, 0))); // Replaces nothing.
    assert_non_null(strstr(error.message, "table of nodes is malformed"));

    ht_auto_vector ht_buffer chain = {0};
    for (size_t depth = 0; depth <= HT_CAPTURE_MAX_DEPTH; depth++)
        ht_put_bytes(&chain, (uint8_t[]){0, depth ? 2 : 0, 0}, 3);
    assert_true(parse_section(&read, HT_TABLE_NODES, 2, HT_CAPTURE_MAX_DEPTH, &chain));
    ht_capture_deinit(&read);
    assert_false(parse_section(&read, HT_TABLE_NODES, 2, HT_CAPTURE_MAX_DEPTH + 1, &chain));
    assert_non_null(strstr(error.message, "frames deep"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_back_field_for_field),
        cmocka_unit_test(a_file_that_is_cut_or_damaged_at_any_byte_opens_up_to_a_whole_tick),
        cmocka_unit_test(chunks_tables_and_fields_of_a_later_release_are_skipped),
        cmocka_unit_test(absurd_counts_ids_and_depths_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
