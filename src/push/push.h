// Sends a growing capture to an OpenTelemetry back end, an interval at a time.
#pragma once

#include "base/error.h"
#include "capture/capture.h"

struct ht_push_options {
    const char *url; // NULL for the endpoint that the OTEL_* variables name.
    int64_t every_ns;
    ht_texts labels;
    bool are_labels_lists; // As in ht_resource_read.
};

struct ht_push;

// Checks the options and the variables, and loads libcurl. It starts no thread, so the caller may still fork.
struct ht_push *ht_push_create(const struct ht_push_options *options, struct ht_error *error);

// As ht_interval_renumber.
void ht_push_renumber(struct ht_push *push, const uint32_t *row_ids);

// Call it after each tick. Returns whether `warning` has been filled. The last call waits up to two seconds for the
// back end, and destroys the push.
bool ht_push_tick(struct ht_push *push, const struct ht_capture *capture, bool awaits_names, bool is_last,
                  struct ht_error *warning);
