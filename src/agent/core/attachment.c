#include "agent/core/attachment.h"

#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/session.h"
#include "base/clock.h"
#include "ledger/attach.h"

#define CHECK_EVERY_NS (250 * HT_MILLISECOND)

HT_HOT uint64_t ht_attached_socket_id;

// A forked child that was not recorded inherits the id, and may then start a recording of its own.
bool ht_attachment_has_lost_recorder(void) {
    return ht_attached_socket_id && ht_attached_socket_id == ht_settings.socket_id && !ht_recorder_is_there();
}

// A hook may hold locks that other threads inside the gate wait for, so it cannot wait for them as stopping does.
// The caller is inside itself, and so nobody opens the gate again before the rest is stored.
static void fall_dormant(void) {
    uint8_t gate = HT_GATE_OPEN;
    if (ht_load(ht_agent.extras) & HT_EXTRA_MEASURES || !ht_compare_exchange(ht_agent.gate, &gate, HT_GATE_CLOSED))
        return;
    ht_store(ht_agent.has_fast_path, false);
    ht_store(ht_agent.sees_all_frees, false);
    ht_store(ht_agent.sees_all_sizes, 0);
}

HT_NOINLINE void ht_attachment_check_recorder(void) {
    static int64_t due_ns;
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC_COARSE), seen_ns = ht_load(due_ns);
    if (ht_likely(now_ns < seen_ns) || !ht_compare_exchange(due_ns, &seen_ns, now_ns + CHECK_EVERY_NS))
        return;
    if (!ht_load(ht_is_sandboxed) && ht_attachment_has_lost_recorder())
        fall_dormant();
}

void ht_attachment_clear_away(void) {
    if (ht_session.is_recording && ht_attachment_has_lost_recorder())
        ht_session_stop();
}

bool ht_thread_is_borrowed(void) {
    uint64_t blocked = 0;
    ht_syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    return blocked >> (HT_BORROWED_THREAD_SIGNAL - 1) & 1;
}
