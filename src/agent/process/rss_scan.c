#include "agent/process/rss_scan.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>

#include "agent/core/clock.h"
#include "agent/core/recorder_link.h"
#include "agent/core/state.h"
#include "agent/core/system.h"
#include "agent/count/pools.h"
#include "agent/store/peak.h"

// A smaller process has nothing to explain.
#define LEAST_BYTES ((int64_t)(4 * HT_MIB))

static int64_t own_resident_bytes(void) {
    char sizes[64];
    ht_read_small_file("/proc/thread-self/statm", sizes, sizeof sizes);
    return (int64_t)(ht_labelled_number(sizes, " ") * HT_PAGE_SIZE);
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
