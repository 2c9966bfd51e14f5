#include "agent/core/attachment.h"

#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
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
    if (!(ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES) && ht_compare_exchange(ht_agent.gate, &gate, HT_GATE_CLOSED))
        ht_agent_stop_seeing_all();
}

HT_NOINLINE void ht_attachment_check_recorder(void) {
    static int64_t due_ns;
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC_COARSE), seen_ns = ht_load(due_ns);
    if (ht_likely(now_ns < seen_ns) || !ht_compare_exchange(due_ns, &seen_ns, now_ns + CHECK_EVERY_NS))
        return;
    if (!ht_load(ht_is_sandboxed) && ht_attachment_has_lost_recorder())
        fall_dormant();
}

bool ht_thread_is_injected(void) {
    uint64_t blocked = 0;
    ht_syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    return blocked >> (HT_INJECTED_CALL_SIGNAL - 1) & 1;
}
