// A ledger that a test writes by hand, and a recorder that follows it by a clock that the test sets.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "recorder/tree/recorder.h"

struct puppet {
    struct ht_ledger_header *header;
    int fd;
    int64_t live_bytes;
};

#define PUPPET_FILE_BYTES ht_ledger_file_bytes(HT_LEDGER_MIN_BYTES)
#define PUPPET_TIME_BYTES ht_time_part_bytes(HT_LEDGER_MIN_BYTES)

// Its pids are above any that Linux gives out.
enum { PUPPET_PID = 1 << 23 };

static inline struct puppet puppet_start(struct ht_recorder *recorder, int pid, int64_t now_ns) {
    int fd = memfd_create("puppet", MFD_ALLOW_SEALING);
    if (ftruncate(fd, (off_t)PUPPET_FILE_BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) || flock(fd, LOCK_EX))
        abort();
    struct puppet puppet = {mmap(NULL, PUPPET_FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), fd};
    puppet.header->used_bytes = ht_ledger_records_offset(PUPPET_FILE_BYTES);
    puppet.header->time_part_bytes = PUPPET_TIME_BYTES;
    ht_recorder_admit(recorder, &(struct ht_arrival){{.time_ns = now_ns, .pid = pid}, pid, dup(fd)}, now_ns);
    return puppet;
}

static inline void puppet_end(struct puppet *puppet) {
    flock(puppet->fd, LOCK_UN);
    munmap(puppet->header, PUPPET_FILE_BYTES);
    close(puppet->fd);
}

static inline uint32_t puppet_record(struct puppet *puppet, const void *record, size_t size) {
    uint64_t offset = puppet->header->used_bytes;
    memcpy((char *)puppet->header + offset, record, size);
    puppet->header->used_bytes = ht_round_up(offset + size, HT_LEDGER_WORD);
    return (uint32_t)(offset / HT_LEDGER_WORD);
}

static inline uint32_t puppet_node(struct puppet *puppet, uint32_t parent, enum ht_frame_kind kind, uint32_t line) {
    const struct {
        uint32_t length;
        char bytes[sizeof "name"];
    } text = {4, "name"};
    uint32_t name = puppet_record(puppet, &text, sizeof text);
    uint32_t frame =
        puppet_record(puppet, &(struct ht_ledger_frame){kind, name, name, line}, sizeof(struct ht_ledger_frame));
    return puppet_record(puppet, &(struct ht_ledger_node){parent, frame}, sizeof(struct ht_ledger_node));
}

// Each in a group of its own.
static inline uint32_t puppet_row(struct puppet *puppet, uint32_t node, uint16_t slot) {
    uint64_t offset = ht_round_up(puppet->header->used_bytes, HT_ROW_GROUP_BYTES);
    puppet->header->used_bytes = offset + HT_ROW_GROUP_BYTES;
    struct ht_ledger_row *row = (struct ht_ledger_row *)((char *)puppet->header + offset);
    row->key = (union ht_row_key){.node = node, .slot = slot};
    return (uint32_t)(offset / sizeof *row);
}

// Allocates a block, or frees one if `bytes` is negative.
static inline void puppet_count(struct puppet *puppet, uint32_t id, int64_t bytes, int64_t now_ns) {
    struct ht_ledger_header *header = puppet->header;
    struct ht_ledger_row *row = (struct ht_ledger_row *)header + id;
    struct ht_tally weight = {bytes, bytes < 0 ? -HT_ONE_BLOCK : HT_ONE_BLOCK};
    row->saved = row->epoch == header->peak_bytes ? row->saved : row->live;
    row->epoch = header->peak_bytes;
    row->live = ht_tally_plus(row->live, weight);
    row->total = bytes < 0 ? row->total : ht_tally_plus(row->total, weight);
    header->dirty[id / HT_IDS_PER_GROUP] = 1;
    puppet->live_bytes += bytes;
    if (puppet->live_bytes > header->peak_bytes) {
        header->peak_bytes = puppet->live_bytes;
        header->peak_time_ns = now_ns;
    }
}

// Returns the ring. Its room comes after the records that there are.
static inline struct ht_ledger_events *puppet_ring(struct puppet *puppet) {
    uint64_t offset = puppet->header->used_bytes;
    puppet->header->used_bytes += sizeof(struct ht_ledger_events);
    puppet->header->events = (uint32_t)(offset / HT_LEDGER_WORD);
    return (struct ht_ledger_events *)((char *)puppet->header + offset);
}

static inline void puppet_log(struct ht_ledger_events *ring, struct ht_ledger_event event) {
    ring->ring[ring->written++ % HT_LEDGER_EVENTS] = event;
}

struct stage {
    struct ht_capture capture;
    struct ht_writer *writer;
    struct ht_recorder recorder;
};

static inline void stage_init(struct stage *stage, int fd, const char *path, uint64_t max_bytes) {
    ht_capture_init(&stage->capture);
    stage->writer = ht_writer_create(&stage->capture, fd, path, max_bytes);
    ht_recorder_init(&stage->recorder, &stage->capture, stage->writer, NULL, 0);
    ht_capture_run(&stage->capture)->first_process = ht_processes_add(&stage->recorder.processes, PUPPET_PID, 1, 0);
}

static inline void stage_deinit(struct stage *stage) {
    ht_recorder_deinit(&stage->recorder);
    ht_writer_destroy(stage->writer);
    ht_capture_deinit(&stage->capture);
}
