#include "recorder/attach/snapshots.h"

#include "base/clock.h"
#include "base/file.h"
#include "recorder/attach/injection.h"

// A main thread that runs no instruction for this long is idle, or busy in C.
#define PATIENCE_NS (30 * HT_MILLISECOND)

static bool inject(struct ht_session *session, struct ht_target *target, const struct ht_agent_request *request,
                   struct ht_error *error) {
    struct ht_injection injection;
    ht_injection_start(&injection, target, request);
    if (!injection.start_errno)
        ht_session_follow_until_readable(session, injection.fd);
    return ht_injection_finish(&injection, &(int64_t){0}, error);
}

struct arrival_watch {
    const struct ht_snapshot_queue *queue;
    uint64_t request_id;
};

static bool has_arrived(void *context, __attribute__((unused)) const struct pollfd *fds) {
    const struct arrival_watch *watch = context;
    return watch->queue->last_request_id == watch->request_id;
}

bool ht_ask_for_snapshot(struct ht_session *session, struct ht_target *target, enum ht_snapshot_cause cause,
                         struct ht_error *error) {
    struct arrival_watch watch = {&session->recorder.snapshots, (uint64_t)ht_now_ns()};
    struct ht_agent_request request = {HT_ATTACH_SNAPSHOT_SOON, ht_settings_for_target(target, session->settings),
                                       cause, watch.request_id};
    if (!inject(session, target, &request, error))
        return false;
    if (!has_arrived(&watch, NULL))
        ht_session_follow(session,
                          &(struct ht_session_watch){
                              {{-1}, {-1}}, has_arrived, &watch, ht_session_elapsed_ns(session) + PATIENCE_NS});
    request.action = HT_ATTACH_SNAPSHOT_AT_LAST;
    return has_arrived(&watch, NULL) || inject(session, target, &request, error);
}

void ht_ask_to_reap_clones(const struct ht_session *session, struct ht_target *target) {
    if (!session->recorder.snapshots.has_child_clones || !ht_target_has_same_program(target))
        return;
    struct ht_injection injection;
    ht_injection_start(&injection, target, &(struct ht_agent_request){HT_ATTACH_REAP_CLONES});
    ht_injection_finish(&injection, &(int64_t){0}, &(struct ht_error){0});
}

// A walk may crash or hang on an object that a thread was changing, if Python gave no better moment.
static bool try_a_few_times(struct ht_session *session, struct ht_target *target, struct ht_error *error) {
    enum { MOST_TRIES = 3 };
    struct ht_snapshot_queue *queue = &session->recorder.snapshots;
    queue->is_quiet = true;
    for (size_t tries = 0; tries < MOST_TRIES && queue->failed_walks == tries; tries++) {
        if (!ht_ask_for_snapshot(session, target, HT_CAUSE_ASKED, error))
            return false;
        ht_session_await_snapshots(session);
    }
    return true;
}

static bool take(struct ht_session *session, struct ht_target *target, struct ht_capture *capture,
                 struct ht_error *error) {
    if (!ht_begin_capture_of(target, session, capture, error) || !try_a_few_times(session, target, error))
        return false;
    ht_session_end(session, "");
    ht_ask_to_reap_clones(session, target);
    const struct ht_snapshot_queue *queue = &session->recorder.snapshots;
    if (!queue->added_count)
        return ht_fail(error, "%s",
                       queue->arrived_count ? queue->last_loss.message : "its clone did not arrive; try again");
    struct ht_process *process =
        ht_processes_edit(&session->recorder.processes, ht_capture_run(capture)->first_process);
    process->ending = HT_ENDING_STOPPED;
    process->end_ns = ht_capture_run(capture)->duration_ns;
    return ht_destination_keep(&session->output, error);
}

bool ht_snapshot_process(int pid, const struct ht_record_options *options, struct ht_run_result *result,
                         struct ht_error *error) {
    struct ht_target target;
    struct ht_session session = {.listener.fd = -1};
    *result = (struct ht_run_result){0};
    ht_reserve_standard_fds();
    ht_capture_init(&result->capture);
    bool has_output = ht_target_init_for_snapshot(&target, pid, error) && ht_session_init(&session, options, error) &&
                      ht_listen_for_target(&target, &session.listener, &session.settings, error) &&
                      ht_destination_create(&session.output, &options->output, pid, error);
    bool is_taken = has_output && take(&session, &target, &result->capture, error);
    if (is_taken)
        ht_save_result(result, &session);
    else if (has_output)
        ht_destination_discard(&session.output);
    ht_session_deinit(&session);
    ht_target_deinit(&target);
    if (is_taken)
        return true;
    ht_capture_deinit(&result->capture);
    return ht_fail_while(error, "cannot take a snapshot of %d", pid);
}
