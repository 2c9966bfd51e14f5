#include "push/delivery.h"

#include <ctype.h>

#include "base/clock.h"
#include "report/encoding/gzip.h"
#include "report/encoding/streams.h"

#define BURST_LIFE_NS (600 * HT_SECOND)

enum { MOST_QUOTED_BYTES = 200, LEAST_BURST_BYTES = 32 << 10 };

static void compress_body(ht_buffer *body) {
    ht_buffer compressed = {0};
    struct ht_gzip gzip;
    ht_gzip_start(&gzip, ht_stream_into(&compressed));
    ht_gzip_finish(&gzip, body);
    fclose(gzip.out);
    ht_vector_free(body);
    *body = compressed;
}

static const char *advice_for(int status) {
    if (status / 100 == 3)
        return " (redirects are not followed)";
    if (status == 401 || status == 403)
        return " (OTEL_EXPORTER_OTLP_HEADERS gives the credentials)";
    return status == 404 ? " (a Collector needs a profiles pipeline, and the feature gate service.profilesSupport)"
                         : "";
}

enum limit { NO_LIMIT, SIZE_LIMIT, RATE_LIMIT, SERIES_LIMIT };

// What the Collector and Pyroscope say. Ours are fit to show where theirs might echo a secret, and theirs begin with a
// list of labels that leaves no room for the reason.
static const struct known_refusal {
    const char *theirs, *ours;
    enum limit limit;
} known_refusals[] = {
    {"request body too large", "the request is too large", SIZE_LIMIT},
    {"exceeds the size limit", "the profile is too large", SIZE_LIMIT},
    {"exceeds the samples count limit", "the profile has too many samples", SIZE_LIMIT},
    {"push rate limit", "over its ingestion_rate_mb or ingestion_burst_size_mb", RATE_LIMIT},
    {"active series limit", "too many series: see its max_global_series_per_tenant", SERIES_LIMIT},
    {"label names; limit", "too many labels: see its max_label_names_per_series"},
    {"outside of ingestion window", "the profile's time is outside its ingestion window: check both clocks"},
};

static struct known_refusal refusal_in(const struct ht_http_reply *reply) {
    for (size_t i = 0; reply->status >= 400 && reply->body.count && i < HT_COUNT(known_refusals); i++)
        if (memmem(reply->body.items, reply->body.count, known_refusals[i].theirs, strlen(known_refusals[i].theirs)))
            return known_refusals[i];
    return (struct known_refusal){.limit = reply->status == 413 ? SIZE_LIMIT : NO_LIMIT};
}

// Why the server says that it refused, in parentheses; or an empty text.
static char *reason_in(const struct ht_push_target *target, const struct ht_http_reply *reply,
                       struct ht_cursor message) {
    const char *known = refusal_in(reply).ours;
    if (known)
        return ht_format(" (%s)", known);
    if (reply->is_plain_text && reply->body.count)
        message = (struct ht_cursor){reply->body.items, reply->body.items + reply->body.count};
    // A server's words may echo the request, in any encoding.
    size_t length = target->has_secrets ? 0 : ht_min(ht_cursor_left(&message), MOST_QUOTED_BYTES);
    while (length && isspace(message.next[length - 1]))
        length--;
    return length ? ht_format(" (%.*s)", (int)length, message.next) : ht_copy_text("");
}

static struct ht_delivery judge(const struct ht_push_target *target, const struct ht_http_reply *reply) {
    struct ht_delivery delivery = {HT_DELIVERY_REFUSED, reply->retry_after_ns};
    int status = reply->status;
    if (!status) {
        if (!reply->is_untrusted)
            delivery.outcome = reply->is_overdue ? HT_DELIVERY_OVERDUE : HT_DELIVERY_UNANSWERED;
        ht_fail(&delivery.cause, "%s", reply->failure);
        return delivery;
    }
    bool is_success = status / 100 == 2;
    struct ht_otlp_response response =
        reply->is_plain_text ? (struct ht_otlp_response){0} : ht_otlp_response(&reply->body, is_success);
    ht_auto_free char *reason = reason_in(target, reply, response.message);
    if (!is_success)
        ht_fail(&delivery.cause, "it answered with HTTP %d%s%s", status, advice_for(status), reason);
    else if (response.rejected_profiles)
        ht_fail(&delivery.cause, "it rejected a profile%s", reason);
    else
        delivery.outcome = HT_DELIVERED;
    // At its limit on series, Pyroscope answers 429 having stored the samples of the series that it knows.
    enum limit limit = refusal_in(reply).limit;
    if (limit == RATE_LIMIT || (limit != SERIES_LIMIT && (status == 429 || status == 502 || status == 503)))
        delivery.outcome = HT_DELIVERY_POSTPONED;
    else if (status == 504)
        delivery.outcome = HT_DELIVERY_OVERDUE;
    return delivery;
}

// A limit on the rate never passes a request that is larger than its burst. So the second refusal in a row, and each
// after it, halves the size. The server may only have been busy, so that does not last.
static void apply_rate_limit(struct ht_push_client *client, enum limit limit, size_t request_bytes) {
    if (limit == RATE_LIMIT && client->is_rate_limited && request_bytes > LEAST_BURST_BYTES) {
        client->burst_bytes = request_bytes / 2;
        client->burst_expiry_ns = ht_now_ns() + BURST_LIFE_NS;
    }
    client->is_rate_limited = limit == RATE_LIMIT;
}

struct ht_delivery ht_deliver(struct ht_push_client *client, const struct ht_batch *batch,
                              const struct ht_batch_profile *profile, const int64_t *deadline_ns) {
    ht_auto_vector ht_buffer body = {0};
    size_t max_bytes =
        ht_min(client->max_bytes, ht_now_ns() < client->burst_expiry_ns ? client->burst_bytes : SIZE_MAX);
    for (bool was_too_large = false;; was_too_large = true) {
        bool can_shrink = ht_otlp_request(&body, batch, profile, client->resource, max_bytes);
        size_t request_bytes = body.count;
        if (client->target->compresses)
            compress_body(&body);
        struct ht_http_reply reply = ht_http_post(client->http, &body, deadline_ns);
        struct ht_delivery delivery = judge(client->target, &reply);
        enum limit limit = refusal_in(&reply).limit;
        ht_vector_free(&reply.body);
        apply_rate_limit(client, limit, request_bytes);
        // A server that takes no size at all has told nothing of its limit.
        if (delivery.outcome == HT_DELIVERED && was_too_large && can_shrink)
            client->max_bytes = max_bytes;
        if (!can_shrink || limit != SIZE_LIMIT)
            return delivery;
        max_bytes = request_bytes / 2;
    }
}
