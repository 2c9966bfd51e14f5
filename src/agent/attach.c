// The orders of `heaptide attach`. They run on a thread that was interrupted, and that holds no lock of libc's.
#include "ledger/attach.h"

#include "agent/core/attachment.h"
#include "agent/hooks/hooks.h"
#include "agent/session.h"
#include "agent/time/timers.h"
#include "api/api.h"
#include "api/stats.h"

struct errand {
    const struct ht_agent_request *order;
    enum ht_attach_outcome outcome;
};

static enum ht_attach_outcome start(const struct ht_settings *settings) {
    ht_attachment_clear_away();
    if (ht_agent.is_abandoned)
        return HT_ATTACH_ABANDONED;
    if (ht_session.is_recording)
        return HT_ATTACH_ALREADY_RECORDING;
    if (!ht_session_start(settings, HT_OWNED_BY_PROGRAM, 0, 0))
        return HT_ATTACH_NO_TABLES;
    ht_store(ht_attached_socket_id, settings->socket_id);
    ht_figures_renew();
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

// Whoever has the lock may be waiting for something that the interrupted code holds.
static void obey_if_free(void *context) {
    struct errand *errand = context;
    const struct ht_agent_request *order = errand->order;
    if (pthread_mutex_trylock(&ht_agent.session_lock))
        return;
    errand->outcome = order->action == HT_ATTACH_START ? start(&order->settings) : stop(&order->settings);
    pthread_mutex_unlock(&ht_agent.session_lock);
}

static enum ht_attach_outcome obey(const struct ht_agent_request *order) {
    if (ht_other_agent()) // Two attaches have each loaded a copy at the same moment.
        return HT_ATTACH_ALREADY_RECORDING;
    if (ht_tls.busy)
        return HT_ATTACH_NOT_NOW;
    HT_UNCOUNTED();
    struct errand errand = {order, HT_ATTACH_NOT_NOW};
    ht_hooks_hold_loader_and_call(obey_if_free, &errand);
    ht_timers_spare_borrowed_thread();
    return errand.outcome;
}

// NOLINTNEXTLINE(misc-use-internal-linkage)
HT_EXPORT const struct ht_attach_entry heaptide_attach_entry = {obey, &ht_session.is_recording, &ht_attached_socket_id};
