// OTLP's export request, and the answers to it.
#pragma once

#include "push/batch.h"
#include "push/pairs.h"

// Replaces `out` with a request for one of the batch's profiles. The lightest samples are folded into [other stacks],
// so that totals are kept, until it fits `max_bytes`, and the pprof that Pyroscope makes of it fits HT_PUSH_MAX_BYTES.
// Returns false if even that one sample is too much; `out` is a request all the same.
bool ht_otlp_request(ht_buffer *out, const struct ht_batch *batch, const struct ht_batch_profile *profile,
                     const ht_pairs *resource, size_t max_bytes);

struct ht_otlp_response {
    uint64_t rejected_profiles;
    struct ht_cursor message; // In the body. Any bytes.
};

// Whatever cannot be read is left as 0.
struct ht_otlp_response ht_otlp_response(const ht_buffer *body, bool is_success);
