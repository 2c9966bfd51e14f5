#include "agent/process/ending.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>

#include "agent/core/clock.h"
#include "agent/core/recorder_link.h"
#include "agent/core/state.h"
#include "agent/core/system.h"
#include "agent/count/pools.h"
#include "agent/snapshot/moments.h"
#include "agent/stacks/python.h"
#include "agent/store/peak.h"
#include "agent/threads/gate.h"
#include "agent/time/timers.h"
#include "agent/time/waits.h"

// A smaller process has nothing to explain.
#define LEAST_BYTES ((int64_t)(4 * HT_MIB))

static int64_t own_resident_bytes(void) {
    char sizes[64];
    ht_read_small_file("/proc/thread-self/statm", sizes, sizeof sizes);
    return (int64_t)(ht_labelled_number(sizes, " ") * ht_page_size());
}

static bool has_changed(const struct ht_ledger_rss_scan *last, int64_t resident_bytes) {
    int64_t heap_bytes = ht_load(ht_peak.total), slack_bytes = ht_max(ht_load(last->slack_bytes), resident_bytes / 100);
    int64_t last_resident_bytes = ht_load(last->resident_bytes);
    // What a forked child was born with is no change, or each child of a large parent would wait. But only an RSS scan
    // shows what it has added to an unseen pool.
    if (!last_resident_bytes && ht_ledger.header->may_have_earlier_blocks && !ht_pools_have_unseen())
        last_resident_bytes = resident_bytes;
    return ht_max(resident_bytes, heap_bytes) >= LEAST_BYTES &&
           (llabs(ht_minus(resident_bytes, last_resident_bytes)) > slack_bytes ||
            llabs(ht_minus(heap_bytes, ht_load(last->heap_bytes))) > slack_bytes);
}

void ht_rss_scan_ask(int64_t resident_bytes) {
    struct ht_ledger_rss_scan *scan = &ht_ledger.header->scan;
    if (!ht_settings.socket_id || ht_settings.skips_memory || ht_load(ht_is_sandboxed) ||
        ht_load(ht_ledger.header->end_entries))
        return;
    resident_bytes = resident_bytes ? resident_bytes : own_resident_bytes();
    if (!has_changed(scan, resident_bytes))
        return;
    // Release, with the recorder's acquire of this flag: the scan sees the final rows.
    ht_release(scan->is_wanted, true);
    // A connection wakes the recorder, which needs about 7 ms a GiB, and may have been stopped.
    int64_t left_ns = ht_recorder_is_there() ? 250 * HT_MILLISECOND + resident_bytes / 64 : 0;
    left_ns = ht_min(left_ns, HT_SECOND - 1);
    // Acquire, with the exchange in ht_rss_scan_dismiss.
    for (int64_t deadline_ns = ht_precise_now_ns() + left_ns; left_ns > 0 && ht_acquire(scan->is_wanted);
         left_ns = deadline_ns - ht_precise_now_ns())
        if (ht_syscall(SYS_futex, &scan->is_wanted, FUTEX_WAIT, true, &(struct timespec){.tv_nsec = left_ns}) != -EINTR)
            break;
}

// A signal handler may have interrupted the thread inside the gate, where the ledger is safe to write too.
static bool may_write_ledger(bool has_entered) {
    bool is_inside = has_entered || (ht_load(ht_agent.gate) == HT_GATE_OPEN && ht_is_inside());
    return is_inside && ht_agent.level;
}

static void write_exit(int status) {
    static char text[4096];
    struct ht_ledger_header *header = ht_ledger.header;
    ht_read_small_file("/proc/thread-self/status", text, sizeof text);
    header->exit_resident_bytes = ht_labelled_number(text, "\nVmRSS:") * HT_KIB;
    header->exit_peak_resident_bytes = ht_labelled_number(text, "\nVmHWM:") * HT_KIB;
    // A recorder that the process has started takes a last RSS scan when it is asked to stop.
    if (ht_session.ownership != HT_OWNED_WITH_RECORDER)
        ht_rss_scan_ask((int64_t)header->exit_resident_bytes);
    ht_timers_flush();
    header->exit_cpu_ns = ht_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    header->exit_status = status & 0xff;
    ht_waits_publish(HT_THREAD_ENDS);
    // Release, with the recorder's acquires of the exit time: the other exit fields are stored.
    ht_release(header->exit_time_ns, ht_precise_now_ns());
}

static void finish_capture(void) {
    static struct ht_reply reply;
    ht_store(ht_session.is_recording, false);
    ht_store(ht_agent.slow_flags, 0);
    ht_gate_close();
    // Release, with the recorder's acquire of the stop time: the ledger is final.
    ht_release(ht_ledger.header->stop_time_ns, ht_precise_now_ns());
    ht_recorder_ask(&ht_settings, HT_REQUEST_STOP, &reply);
}

void ht_note_exit(int status) {
    if (ht_load(ht_is_sandboxed) || !ht_is_agents_process())
        return;
    bool has_entered = ht_enter(), is_recording = may_write_ledger(has_entered);
    if (has_entered)
        ht_python_watch();
    if (is_recording)
        write_exit(status);
    if (has_entered)
        ht_snapshot_at_end();
    ht_clones_await();
    if (is_recording && ht_session.ownership == HT_OWNED_WITH_RECORDER)
        finish_capture();
    if (has_entered)
        ht_leave();
}

static void at_exit(int status, __attribute__((unused)) void *unused) {
    ht_note_exit(status);
}

void ht_watch_for_exit(void) {
    static bool is_watching;
    is_watching = is_watching || on_exit(at_exit, NULL) == 0;
}

void ht_note_reaped(int pid, int wait_status) {
    if (pid <= 0 || !(WIFEXITED(wait_status) || WIFSIGNALED(wait_status)))
        return;
    bool has_entered = ht_enter();
    if (may_write_ledger(has_entered)) {
        struct ht_ledger_header *header = ht_ledger.header;
        struct ht_ledger_reaped *entry = &header->reaped[(ht_add(header->reaped_count, 1) - 1) % HT_LEDGER_REAPED];
        // Both releases pair with the recorder's acquire of the time: an entry that has one is whole.
        ht_release(entry->time_ns, 0);
        entry->pid = pid;
        entry->wait_status = wait_status;
        ht_release(entry->time_ns, ht_precise_now_ns());
    }
    if (has_entered)
        ht_leave();
}
