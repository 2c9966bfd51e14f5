// The log of every allocation and free, which a capture has if it was recorded with --events.
//
// Each image's events come in an order that replays. Those of different images are interleaved in batches, and so are
// only roughly in order of time. The log stays in the file, and reading it takes a few MiB however long it is.
#pragma once

#include "base/error.h"
#include "capture/capture.h"
#include "ledger/ledger.h"

struct ht_event {
    int64_t time_ns; // To the microsecond.
    uint64_t address, size;
    uint32_t image;
    uint32_t row;    // Where the block is counted, which gives its allocator and stack. 0 for HT_EVENT_END.
    uint32_t thread; // The one that made the call, which for a free need not be the row's. 0 if unknown.
    uint32_t kind;   // enum ht_event_kind
};

typedef HT_VECTOR(struct ht_event) ht_events;

extern const char *const ht_event_names[HT_EVENT_KIND_COUNT];

// Start with `capture` alone, which must outlive the reader. A capture may have several readers, in any threads.
struct ht_event_reader {
    const struct ht_capture *capture;
    bool has_failed;
    struct ht_error failure;

    uint64_t offset;
    int64_t events_read;
    ht_buffer stored, raw;
    ht_events batch;
    size_t next; // In the batch.
};

// The event is valid until the next call, and its ids have been checked. NULL at the end, or once it `has_failed`.
// The run's `log` says whether that end is the program's.
const struct ht_event *ht_event_reader_next(struct ht_event_reader *reader);
void ht_event_reader_deinit(struct ht_event_reader *reader);

// Fails, saying how to get one, if the capture has no log.
bool ht_events_check(const struct ht_capture *capture, struct ht_error *error);
