// One attempt to deliver one profile of a batch, and what OTLP makes of the answer.
//
// A request has only one, since Pyroscope stores some of a request's profiles, refuses the rest, and would count the
// first again if the request were repeated.
#pragma once

#include "push/http.h"
#include "push/messages.h"

struct ht_push_client {
    const struct ht_push_target *target;
    const ht_pairs *resource;
    struct ht_http *http;
    size_t max_bytes;     // Lowered for good each time that the server finds a request too large.
    bool is_rate_limited; // The last request was refused for its rate.
    size_t burst_bytes;   // What its limit on the rate seems to pass at once, until `burst_expiry_ns`.
    int64_t burst_expiry_ns;
};

struct ht_delivery {
    enum {
        HT_DELIVERED,
        HT_DELIVERY_REFUSED,   // In whole or in part. It must not be sent again.
        HT_DELIVERY_POSTPONED, // The server is busy.
        HT_DELIVERY_UNANSWERED,
        HT_DELIVERY_OVERDUE, // A slow server may yet store it, so it must not be sent again either.
    } outcome;
    int64_t retry_after_ns;
    struct ht_error cause; // Without secrets.
};

// As ht_http_post.
struct ht_delivery ht_deliver(struct ht_push_client *client, const struct ht_batch *batch,
                              const struct ht_batch_profile *profile, const int64_t *deadline_ns);
