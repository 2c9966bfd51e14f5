// Posts to a target through libcurl, which only those who push have to have. One thread at a time may use it.
#pragma once

#include "base/bytes.h"
#include "push/target.h"

// Call it before the others, and before there are threads.
bool ht_http_load(struct ht_error *error);

struct ht_http;

// The target must outlive it.
struct ht_http *ht_http_create(const struct ht_push_target *target);
void ht_http_destroy(struct ht_http *http);

struct ht_http_reply {
    int status;             // 0 if there was no answer.
    const char *failure;    // Why not. It has nothing of the request's.
    bool is_untrusted;      // TLS failed in a way that waiting will not mend.
    bool is_overdue;        // The request went out, and the time for its answer passed.
    bool is_plain_text;     // The body.
    int64_t retry_after_ns; // 0 if the server did not say.
    ht_buffer body;         // Its start. The caller frees it.
};

// Gives up at `*deadline_ns`, which another thread may bring forward. A redirect is an answer like any other.
struct ht_http_reply ht_http_post(struct ht_http *http, const ht_buffer *body, const int64_t *deadline_ns);
