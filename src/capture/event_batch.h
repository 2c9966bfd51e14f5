// The payload of a chunk of events: a run of one image's events, which can be decoded without any other.
//
// An event names its address by the distance back to the last event that had it. Loops then repeat their bytes exactly,
// wherever their blocks lie, which is what zstd needs. Times and new addresses do not repeat, and have columns apart.
#pragma once

#include "capture/events.h"

enum { HT_BATCH_MAX_EVENTS = 1 << 16, HT_BATCH_MAX_BYTES = 4 << 20 };

// Room to work in. A zeroed one is ready.
struct ht_batch_encoder {
    ht_buffer columns;
    uint16_t *last_events; // By a hash of the address. Only a hint, so it is never cleared.
};

void ht_batch_encoder_deinit(struct ht_batch_encoder *encoder);

// Appends 1 to HT_BATCH_MAX_EVENTS events of one image, whose times do not fall, to `out`.
void ht_batch_encode(struct ht_batch_encoder *encoder, const ht_events *events, ht_buffer *out);

// Replaces `events`. Returns false if the payload is malformed, or names what the capture lacks.
bool ht_batch_decode(struct ht_cursor payload, const struct ht_capture *capture, ht_events *events);
