#include "push/push.h"

#include "base/clock.h"
#include "push/resource.h"
#include "push/sender.h"
#include "push/warnings.h"

#define LONGEST_WAIT_FOR_NAMES_NS (5 * HT_SECOND)

struct ht_push {
    int64_t every_ns, due_ns;
    struct ht_interval interval;
    struct ht_push_series series;
    struct ht_error warning;      // Empty unless there is one that has not been passed on.
    struct ht_push_target target; // Passes to the sender at the first tick, as does `resource`.
    ht_pairs resource;
    struct ht_sender *sender;
    int64_t first_clock_gap_ns;
};

struct ht_push *ht_push_create(const struct ht_push_options *options, struct ht_error *error) {
    struct ht_push *push = ht_new(struct ht_push, 1);
    push->every_ns = push->due_ns = options->every_ns;
    if (ht_push_target_init(&push->target, options->url, &push->warning, error) &&
        ht_resource_read(&push->resource, &options->labels, options->are_labels_lists, &push->warning, error) &&
        ht_http_load(error))
        return push;
    ht_push_target_deinit(&push->target);
    ht_pairs_free(&push->resource);
    free(push);
    return NULL;
}

static int64_t clock_gap_ns(void) {
    return ht_clock_ns(CLOCK_REALTIME) - ht_now_ns();
}

static void send_interval(struct ht_push *push, const struct ht_capture *capture) {
    // Servers refuse what seems old, so follow the clock if it is set, or the machine sleeps. In whole seconds, so that
    // intervals otherwise meet exactly.
    int64_t jump_ns = (clock_gap_ns() - push->first_clock_gap_ns) / HT_SECOND * HT_SECOND;
    ht_interval_advance(&push->interval, capture);
    ht_sender_add(push->sender, ht_batch_create(capture, &push->interval, &push->series,
                                                ht_capture_run(capture)->start_unix_ns + jump_ns));
    push->due_ns = (push->interval.end_ns / push->every_ns + 1) * push->every_ns;
}

void ht_push_renumber(struct ht_push *push, const uint32_t *row_ids) {
    ht_interval_renumber(&push->interval, row_ids);
}

bool ht_push_tick(struct ht_push *push, const struct ht_capture *capture, bool awaits_names, bool is_last,
                  struct ht_error *warning) {
    if (!push->sender) {
        ht_resource_complete(&push->resource, capture);
        push->sender = ht_sender_create(push->target, push->resource);
        push->first_clock_gap_ns = clock_gap_ns();
    }
    // What has been sent under a bare address cannot be named afterwards.
    int64_t overdue_ns = ht_capture_run(capture)->duration_ns - push->due_ns;
    if (is_last || overdue_ns >= (awaits_names ? LONGEST_WAIT_FOR_NAMES_NS : 0))
        send_interval(push, capture);
    struct ht_error from_sender;
    *warning = push->warning;
    *push->warning.message = 0;
    if (is_last ? ht_sender_finish(push->sender, &from_sender) : ht_sender_has_warning(push->sender, &from_sender))
        ht_warn_also(warning, from_sender.message);
    if (is_last) {
        ht_interval_deinit(&push->interval);
        free(push);
    }
    return *warning->message;
}
