#include "recorder/resident/resident.h"

#include "arch/arch.h"
#include "base/clock.h"
#include "recorder/tree/proc.h"

enum { REST_PER_ROUND = 40, REST_WHILE_STILL = 200 };

// Keeps garbage in a ledger from overflowing the sums.
#define IMPOSSIBLE_BYTES ((uint64_t)1 << 48)

static struct ht_proc_status status_of(const struct ht_ledger_reader *follower) {
    const struct ht_ledger_header *header = follower->map.memory.header;
    struct ht_proc_status status = {0};
    if (ht_acquire(header->exit_time_ns)) {
        status.resident_bytes = (int64_t)(header->exit_resident_bytes % IMPOSSIBLE_BYTES);
        status.peak_resident_bytes = (int64_t)(header->exit_peak_resident_bytes % IMPOSSIBLE_BYTES);
    } else if (!ht_ledger_reader_has_gone(follower) || ht_ledger_map_is_stopped(&follower->map)) {
        ht_proc_status(follower->pid, &status);
    }
    return status;
}

static void measure(const struct ht_resident *resident, struct ht_ledger_reader *follower,
                    const ht_ledger_readers *followers) {
    struct ht_proc_status status = status_of(follower);
    if (status.resident_bytes)
        follower->resident_bytes = status.resident_bytes;
    int64_t earlier_peak_bytes = follower->rows.image == 1 ? resident->earlier.peak_resident_bytes : 0;
    bool has_risen = status.peak_resident_bytes > ht_max(follower->peak_resident_bytes, earlier_peak_bytes);
    follower->resident_high_bytes = ht_max(follower->resident_bytes, has_risen ? status.peak_resident_bytes : 0);
    follower->peak_resident_bytes = ht_max(follower->peak_resident_bytes, follower->resident_high_bytes);

    // Until the next round, a forked child's first pages are taken to be its parent's. Parents come first in the list.
    if (!follower->has_been_measured && follower->is_forked)
        ht_vector_each (other, followers)
            if ((*other)->pid == follower->parent_pid)
                follower->shared_bytes = ht_min(follower->resident_bytes, (*other)->resident_bytes);
    follower->has_been_measured = true;
}

// Whether a hundredth of the tree's pages may have changed hands since the last round. Writing to an inherited page
// leaves the resident size as it was, but is a page fault.
static bool have_pages_moved(const ht_ledger_readers *followers) {
    int64_t moved_bytes = 0, own_bytes = 0;
    ht_vector_each (each, followers) {
        const struct ht_ledger_reader *follower = *each;
        if (ht_ledger_reader_has_gone(follower))
            continue;
        int64_t faults = ht_proc_page_faults(follower->pid) - follower->round_page_faults;
        moved_bytes +=
            llabs(follower->resident_bytes - follower->round_resident_bytes) + llabs(faults) * (int64_t)HT_PAGE_SIZE;
        own_bytes += follower->resident_bytes - follower->shared_bytes;
    }
    return moved_bytes > own_bytes / 100;
}

static void measure_sharing(struct ht_ledger_reader *follower) {
    follower->round_resident_bytes = follower->resident_bytes;
    follower->round_page_faults = ht_proc_page_faults(follower->pid);
    int64_t proportional_bytes = ht_proc_proportional_bytes(follower->pid);
    if (proportional_bytes)
        follower->shared_bytes = ht_max(follower->resident_bytes - proportional_bytes, 0);
}

// One that ends during a round leaves its share to those that are read after it, so it must not keep it too.
static void drop_share_if_ended(struct ht_ledger_reader *follower) {
    struct ht_proc_status status;
    ht_proc_status(follower->pid, &status);
    // A process also shows no memory once its first thread has ended.
    if (!status.resident_bytes && ht_proc_thread_count(follower->pid) <= 1)
        follower->shared_bytes = follower->resident_bytes;
}

static void hold_round_if_due(struct ht_resident *resident, const ht_ledger_readers *followers, size_t running,
                              int64_t now_ns) {
    if (now_ns < resident->next_look_ns)
        return;
    if (running != resident->round_running ||
        now_ns >= resident->round_ns + REST_WHILE_STILL * resident->round_cost_ns || have_pages_moved(followers)) {
        int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        ht_vector_each (follower, followers)
            if (!ht_ledger_reader_has_gone(*follower))
                measure_sharing(*follower);
        ht_vector_each (follower, followers)
            if (!ht_ledger_reader_has_gone(*follower))
                drop_share_if_ended(*follower);
        resident->round_cost_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
        resident->round_ns = now_ns;
        resident->round_running = running;
    }
    resident->next_look_ns = now_ns + REST_PER_ROUND * resident->round_cost_ns;
}

void ht_resident_measure(struct ht_resident *resident, const ht_ledger_readers *followers, struct ht_usage *usage) {
    size_t running = 0;
    ht_vector_each (follower, followers) {
        measure(resident, *follower, followers);
        running += !ht_ledger_reader_has_gone(*follower);
    }
    if (running > 1)
        hold_round_if_due(resident, followers, running, usage->time_ns);

    // The tree never has less than one of its processes.
    int64_t sum = 0, largest = 0, highest = 0;
    ht_vector_each (each, followers) {
        const struct ht_ledger_reader *follower = *each;
        highest = ht_max(highest, follower->resident_high_bytes);
        if (running && ht_ledger_reader_has_gone(follower))
            continue;
        largest = ht_max(largest, follower->resident_bytes);
        sum += running ? ht_max(follower->resident_bytes - follower->shared_bytes, 0) : 0;
    }
    usage->resident_bytes = ht_max(sum, largest);
    usage->resident_high_bytes = ht_max(usage->resident_bytes, highest);
}
