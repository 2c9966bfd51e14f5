// The requests of `heaptide attach`. They run on a thread that was interrupted, and that holds no lock of libc's.
#include "ledger/attach.h"

#include "agent/core/attachment.h"
#include "agent/hooks/hooks.h"
#include "agent/loader/loader.h"
#include "agent/session.h"
#include "agent/snapshot/moments.h"
#include "agent/time/timers.h"

struct call {
    const struct ht_agent_request *request;
    enum ht_attach_outcome outcome;
};

static enum ht_attach_outcome start(const struct ht_settings *settings) {
    ht_session_stop_if_orphaned();
    if (ht_agent.is_abandoned)
        return HT_ATTACH_ABANDONED;
    if (ht_session.is_recording)
        return HT_ATTACH_ALREADY_RECORDING;
    if (!ht_session_start(settings, HT_OWNED_BY_PROGRAM, 0, 0))
        return HT_ATTACH_NO_TABLES;
    ht_store(ht_attached_socket_id, settings->socket_id);
    ht_hooks_update();
    return HT_ATTACH_DONE;
}

static enum ht_attach_outcome stop(const struct ht_settings *settings) {
    if (ht_session.is_recording && ht_attached_socket_id == settings->socket_id) {
        ht_session_stop();
        ht_hooks_update();
    }
    return HT_ATTACH_DONE;
}

static enum ht_attach_outcome take_snapshot(const struct ht_agent_request *request) {
    struct ht_snapshot_request snapshot = {request->settings, (enum ht_snapshot_cause)request->cause, .id = request->id,
                                           .interrupted_stack = request->interrupted_stack};
    int refusal = request->action == HT_ATTACH_SNAPSHOT_SOON ? ht_snapshot_soon(&snapshot, request->was_waiting)
                                                             : ht_snapshot_at_last(&snapshot);
    return refusal ? HT_ATTACH_NO_CLONE + (unsigned)refusal : HT_ATTACH_DONE;
}

static enum ht_attach_outcome perform(const struct ht_agent_request *request) {
    switch (request->action) {
    case HT_ATTACH_START:
        return start(&request->settings);
    case HT_ATTACH_STOP:
        return stop(&request->settings);
    case HT_ATTACH_REAP_CLONES:
        return ht_clones_reap_ended() ? HT_ATTACH_DONE : HT_ATTACH_NOT_NOW;
    default:
        return take_snapshot(request);
    }
}

// Whoever has the lock may be waiting for something that the interrupted code holds.
static void handle_if_free(void *context) {
    struct call *call = context;
    if (pthread_mutex_trylock(&ht_agent.session_lock))
        return;
    call->outcome = perform(call->request);
    pthread_mutex_unlock(&ht_agent.session_lock);
}

static enum ht_attach_outcome handle(const struct ht_agent_request *request) {
    if (ht_other_agent()) // Two attaches have each loaded a copy at the same moment.
        return HT_ATTACH_ALREADY_RECORDING;
    if (ht_tls.is_guarded)
        return HT_ATTACH_NOT_NOW;
    HT_OUTSIDE_CALL();
    struct call call = {request, HT_ATTACH_NOT_NOW};
    ht_hooks_hold_loader_and_call(handle_if_free, &call);
    ht_timers_spare_injected_thread();
    return call.outcome;
}

// NOLINTNEXTLINE(misc-use-internal-linkage)
HT_EXPORT const struct ht_attach_entry heaptide_attach_entry = {handle, &ht_session.is_recording,
                                                                &ht_attached_socket_id};
