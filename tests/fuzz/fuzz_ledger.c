// Scribbles on sound ledgers between ticks. Whatever the recorder makes of that, it must write a capture that opens.
#include "../unit/puppet_ledger.h"
#include "base/file.h"
#include "capture/reader.h"
#include "reports.h"

enum { ROWS = 4 };

#define TIME_PART (PUPPET_FILE_BYTES - PUPPET_TIME_BYTES)

// A sample of CPU time and news of a thread, for each row.
static void add_time(struct ht_ledger_header *header, uint32_t origin) {
    char *part = (char *)header + TIME_PART;
    uint32_t first = (uint32_t)(ht_time_records_offset(PUPPET_TIME_BYTES) / HT_LEDGER_WORD);
    const struct {
        uint32_t length;
        char bytes[4];
        struct ht_ledger_frame frame;
        struct ht_ledger_node node;
    } records = {3, "run", {HT_FRAME_PYTHON, first, first, 1}, {0, first + 1}};
    memcpy(part + (size_t)first * HT_LEDGER_WORD, &records, sizeof records);
    uint32_t node = first + (uint32_t)(offsetof(__typeof__(records), node) / HT_LEDGER_WORD);
    struct ht_time_row *rows = (struct ht_time_row *)(part + ht_time_rows_offset(PUPPET_TIME_BYTES));
    for (uint16_t i = 0; i < (uint16_t)ROWS; i++) {
        rows[i] = (struct ht_time_row){.key = {node, i ? origin : 0, first, i % 2, i / 2}, .ns = 100, .samples = 1};
        header->waits.events[i] = (struct ht_thread_event){i, i, .tid = 1 + i % 2, origin, i % 2, i / 2, i + 1U};
    }
    header->waits.event_count = ROWS;
    ((struct ht_time_header *)part)->group_count = 1;
}

static struct puppet start_sound(struct ht_recorder *recorder, int pid) {
    struct puppet puppet = puppet_start(recorder, pid, 0);
    struct ht_ledger_end_entry entry = {0, {1, 1}};
    uint32_t node = 0;
    for (uint32_t i = 0; i < ROWS; i++) {
        node = puppet_node(&puppet, node, i % HT_FRAME_KIND_COUNT, i);
        entry.row =
            i + 1 < ROWS ? puppet_row(&puppet, node, 1) : puppet_row(&puppet, (uint32_t)entry.row, HT_SLOT_REMOTE);
        puppet_count(&puppet, (uint32_t)entry.row, 100, 0);
    }
    puppet.header->end_entries = puppet_record(&puppet, &entry, sizeof entry);
    puppet.header->end_entry_count = 1;
    add_time(puppet.header, node);
    struct ht_ledger_events *ring = puppet_ring(&puppet);
    for (uint32_t kind = 0; kind < HT_EVENT_KIND_COUNT; kind++)
        puppet_log(ring, (struct ht_ledger_event){kind, 16, 100, (uint32_t)entry.row - HT_IDS_PER_GROUP * kind, 1,
                                                  (uint16_t)kind});
    return puppet;
}

struct scribble {
    uint8_t place, value;
    uint16_t offset;
};

static void apply(struct scribble scribble, struct ht_ledger_header *header, size_t ring) {
    size_t records = ht_ledger_records_offset(PUPPET_FILE_BYTES),
           header_bytes = offsetof(struct ht_ledger_header, command);
    const size_t offsets[] = {
        records + scribble.offset % (3 * ROWS * HT_ROW_GROUP_BYTES),
        scribble.offset % (header_bytes + 16),
        offsetof(struct ht_ledger_header, reaped) + scribble.offset % 64,
        offsetof(struct ht_ledger_header, slots) + scribble.offset % 128,
        ring + scribble.offset % (offsetof(struct ht_ledger_events, ring) + 8 * sizeof(struct ht_ledger_event)),
        offsetof(struct ht_ledger_header, waits) + scribble.offset % offsetof(struct ht_ledger_waits, events[ROWS]),
        TIME_PART + scribble.offset % 8,
        TIME_PART + ht_time_records_offset(PUPPET_TIME_BYTES) + scribble.offset % 64,
        TIME_PART + ht_time_rows_offset(PUPPET_TIME_BYTES) + scribble.offset % (ROWS * sizeof(struct ht_time_row)),
    };
    ((uint8_t *)header)[offsets[scribble.place % HT_COUNT(offsets)]] = scribble.value;
    memset(header->dirty + records / HT_ROW_GROUP_BYTES, 1, (size_t)3 * ROWS);
    ((struct ht_time_header *)((char *)header + TIME_PART))->dirty[0] = 1;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    ht_auto_close int fd = memfd_create("capture", 0);
    struct stage stage;
    struct ht_error error;
    stage_init(&stage, dup(fd), NULL, HT_KIB);
    ht_capture_run(&stage.capture)->level = length % 2 ? HT_LEVEL_COUNT : HT_LEVEL_SAMPLE;
    ht_capture_run(&stage.capture)->cpu_rate = 100;
    ht_capture_run(&stage.capture)->has_wall = true;
    ht_writer_start_log(stage.writer);
    ht_writer_flush(stage.writer, &error);
    struct puppet puppets[] = {start_sound(&stage.recorder, PUPPET_PID), start_sound(&stage.recorder, PUPPET_PID + 1)};
    size_t ring = (size_t)puppets[0].header->events * HT_LEDGER_WORD;
    struct scribble scribble;
    for (size_t at = 0; at + sizeof scribble <= length; at += sizeof scribble) {
        memcpy(&scribble, bytes + at, sizeof scribble);
        apply(scribble, puppets[scribble.place % 2].header, ring);
        if (scribble.place >= 224) {
            ht_recorder_tick(&stage.recorder, (int64_t)at + 1);
            ht_writer_flush(stage.writer, &error);
        }
    }
    puppet_end(&puppets[0]);
    puppet_end(&puppets[1]);
    ht_recorder_finish(&stage.recorder, (int64_t)length + 1);
    ht_writer_flush(stage.writer, &error);
    stage_deinit(&stage);

    ht_auto_vector ht_buffer file = {0};
    struct ht_capture capture;
    if (lseek(fd, 0, SEEK_SET) || !ht_read_up_to(fd, &file, SIZE_MAX) ||
        !ht_capture_parse(&capture, file.items, file.count, &error))
        abort();
    struct ht_event_reader reader = {&capture};
    while (ht_event_reader_next(&reader))
        continue;
    if (reader.has_failed)
        abort();
    ht_event_reader_deinit(&reader);
    write_every_report(&capture, length);
    ht_capture_deinit(&capture);
    return 0;
}
