#include "push/sender.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/hash.h"

#define MOST_QUEUED_BYTES (32 * HT_MIB)
#define FIRST_BACKOFF_NS (500 * HT_MILLISECOND)
#define LONGEST_BACKOFF_NS (30 * HT_SECOND)
#define LONGEST_WAIT_NS (300 * HT_SECOND)
#define GRACE_NS (2 * HT_SECOND)
#define RECOVERED_AFTER_NS (600 * HT_SECOND)

enum { MOST_QUEUED = 32, FAILURES_BEFORE_WARNING = 4 };

struct ht_sender {
    struct ht_push_target target;
    ht_pairs resource;
    pthread_t thread;
    bool has_thread;
    int64_t deadline_ns; // INT64_MAX until the end. Stored under the lock, and read during a request without it.

    pthread_mutex_t lock;
    pthread_cond_t change;
    // Under the lock.
    struct queued {
        struct ht_batch *batch;
        int64_t expiry_ns;
    } queue[MOST_QUEUED];
    size_t count, queued_bytes;
    bool is_done;
    struct ht_error cause;   // Of the latest failure; empty after a success.
    struct ht_error warning; // Empty if there is none.
    int64_t trouble_ns;      // When there was last a failure, or 0.
};

struct ht_sender *ht_sender_create(struct ht_push_target target, ht_pairs resource) {
    struct ht_sender *sender = ht_new(struct ht_sender, 1);
    *sender = (struct ht_sender){target, resource, .deadline_ns = INT64_MAX, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&sender->change, &attributes);
    return sender;
}

static void note_trouble(struct ht_sender *sender) {
    const char *cause = *sender->cause.message ? sender->cause.message : "it did not answer in time";
    if (!sender->trouble_ns)
        ht_fail(&sender->warning, "cannot push profiles to %s: %s; the recording is not affected", sender->target.name,
                cause);
    sender->trouble_ns = ht_now_ns();
}

static struct queued take_oldest(struct ht_sender *sender) {
    struct queued oldest = sender->queue[0];
    memmove(sender->queue, sender->queue + 1, --sender->count * sizeof *sender->queue);
    sender->queued_bytes -= ht_batch_bytes(oldest.batch);
    return oldest;
}

// Returns false once the time has come.
static bool await_change(struct ht_sender *sender, int64_t until_ns) {
    struct timespec until = {until_ns / HT_SECOND, until_ns % HT_SECOND};
    return pthread_cond_timedwait(&sender->change, &sender->lock, &until) != ETIMEDOUT;
}

// What the thread keeps from one attempt to the next.
struct backoff {
    unsigned failures;
    int64_t resume_ns;
    bool is_asked_for; // The server has named that time, and so even the last batch waits for it.
};

static void note_failure(struct backoff *backoff, const struct ht_delivery *delivery) {
    int64_t now_ns = ht_now_ns();
    int64_t backoff_ns = ht_min(FIRST_BACKOFF_NS << ht_min(backoff->failures, 10), LONGEST_BACKOFF_NS);
    // From half of it to all, so that a fleet does not come back at one moment.
    backoff_ns -= (int64_t)(ht_hash_mix((uint64_t)now_ns) % (uint64_t)(backoff_ns / 2));
    backoff->failures++;
    backoff->is_asked_for = delivery->retry_after_ns > 0;
    backoff->resume_ns = now_ns + (backoff->is_asked_for ? delivery->retry_after_ns : backoff_ns);
}

// Returns false if the end will come first. The end cuts one backoff of ours short, for a last try.
static bool wait_to_retry(struct ht_sender *sender, const struct backoff *backoff) {
    bool was_ending = sender->deadline_ns != INT64_MAX;
    do {
        if (!was_ending && !backoff->is_asked_for && sender->deadline_ns != INT64_MAX)
            return true;
        if (ht_max(backoff->resume_ns, ht_now_ns()) >= sender->deadline_ns)
            return false;
    } while (await_change(sender, backoff->resume_ns));
    return true;
}

// Returns false if there is no use in trying any more.
static bool send_profile(struct ht_sender *sender, struct ht_push_client *client, struct backoff *backoff,
                         const struct queued *item, const struct ht_batch_profile *profile) {
    while (wait_to_retry(sender, backoff)) {
        if (ht_now_ns() > item->expiry_ns) {
            note_trouble(sender);
            return true;
        }
        pthread_mutex_unlock(&sender->lock);
        struct ht_delivery delivery = ht_deliver(client, item->batch, profile, &sender->deadline_ns);
        pthread_mutex_lock(&sender->lock);
        sender->cause = delivery.cause;
        if (delivery.outcome == HT_DELIVERY_REFUSED || delivery.outcome == HT_DELIVERY_OVERDUE)
            note_trouble(sender);
        else if (delivery.outcome == HT_DELIVERED && ht_now_ns() - sender->trouble_ns > RECOVERED_AFTER_NS)
            sender->trouble_ns = 0;
        if (delivery.outcome == HT_DELIVERED || delivery.outcome == HT_DELIVERY_REFUSED) {
            *backoff = (struct backoff){0};
            return true;
        }
        if (delivery.outcome != HT_DELIVERY_POSTPONED && sender->deadline_ns != INT64_MAX)
            break;
        note_failure(backoff, &delivery);
        if (delivery.outcome == HT_DELIVERY_OVERDUE)
            return true;
        if (backoff->failures >= FAILURES_BEFORE_WARNING)
            note_trouble(sender);
    }
    note_trouble(sender);
    return false;
}

static void *send_all(void *context) {
    struct ht_sender *sender = context;
    struct ht_push_client client = {&sender->target, &sender->resource, ht_http_create(&sender->target),
                                    HT_PUSH_MAX_BYTES};
    struct backoff backoff = {0};
    pthread_mutex_lock(&sender->lock);
    for (bool goes_on = true; goes_on && (sender->count || sender->deadline_ns == INT64_MAX);) {
        if (!sender->count) {
            pthread_cond_wait(&sender->change, &sender->lock);
            continue;
        }
        struct queued item = take_oldest(sender);
        for (size_t i = 0; goes_on && i < HT_BATCH_PROFILES; i++)
            if (item.batch->profiles[i].heading.count)
                goes_on = send_profile(sender, &client, &backoff, &item, &item.batch->profiles[i]);
        ht_batch_destroy(item.batch);
    }
    sender->is_done = true;
    pthread_cond_broadcast(&sender->change);
    pthread_mutex_unlock(&sender->lock);
    ht_http_destroy(client.http);
    return NULL;
}

// Signals are the recorder's to take.
static void start_thread(struct ht_sender *sender) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int failure = pthread_create(&sender->thread, NULL, send_all, sender);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sender->has_thread = !failure;
    if (failure) {
        ht_fail_os(&sender->cause, failure, "no thread could be started");
        note_trouble(sender);
    }
}

void ht_sender_add(struct ht_sender *sender, struct ht_batch *batch) {
    pthread_mutex_lock(&sender->lock);
    sender->queued_bytes += ht_batch_bytes(batch);
    while (sender->count == MOST_QUEUED || (sender->count && sender->queued_bytes > MOST_QUEUED_BYTES)) {
        ht_batch_destroy(take_oldest(sender).batch);
        note_trouble(sender);
    }
    sender->queue[sender->count++] = (struct queued){batch, ht_now_ns() + LONGEST_WAIT_NS};
    if (!sender->has_thread)
        start_thread(sender);
    pthread_cond_broadcast(&sender->change);
    pthread_mutex_unlock(&sender->lock);
}

bool ht_sender_has_warning(struct ht_sender *sender, struct ht_error *warning) {
    pthread_mutex_lock(&sender->lock);
    bool has_warning = *sender->warning.message;
    if (has_warning)
        *warning = sender->warning;
    *sender->warning.message = 0;
    pthread_mutex_unlock(&sender->lock);
    return has_warning;
}

bool ht_sender_finish(struct ht_sender *sender, struct ht_error *warning) {
    pthread_mutex_lock(&sender->lock);
    ht_store(sender->deadline_ns, ht_now_ns() + GRACE_NS);
    pthread_cond_broadcast(&sender->change);
    // Only the lookup of a name can hold the thread beyond its deadline.
    while (sender->has_thread && !sender->is_done && await_change(sender, sender->deadline_ns + GRACE_NS / 4))
        continue;
    bool is_stuck = sender->has_thread && !sender->is_done;
    if (is_stuck)
        note_trouble(sender);
    pthread_mutex_unlock(&sender->lock);
    bool has_warning = ht_sender_has_warning(sender, warning);
    if (is_stuck) {
        pthread_detach(sender->thread);
        return has_warning;
    }
    if (sender->has_thread)
        pthread_join(sender->thread, NULL);
    while (sender->count)
        ht_batch_destroy(take_oldest(sender).batch);
    ht_push_target_deinit(&sender->target);
    ht_pairs_free(&sender->resource);
    free(sender);
    return has_warning;
}
