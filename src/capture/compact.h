// Encodes a whole capture at once, within a size, and in an order that lets a file that is cut short lose little: a
// digest, then the stacks and rows, then the sums of the timeline, and then the timeline.
#pragma once

#include "capture/encoder.h"
#include "capture/renumbering.h"

struct ht_compact_request {
    uint64_t max_bytes;
    bool leaves_room; // For appending to the file afterwards.
    struct ht_pins pins;
};

// What an abridged file tells its readers.
extern const char ht_abridged_warning[];

// Replaces the encoder's output with the file's header and the chunks, short of a commit. It thins the capture's own
// timeline as far as that is the trouble. If that is not enough it encodes an abridged copy, whose ids are not the
// capture's, and returns true. The output is above `max_bytes` only if the pinned records are.
bool ht_encode_compact(struct ht_encoder *encoder, struct ht_capture *capture,
                       const struct ht_compact_request *request);
