#include "recorder/resident/scan_rounds.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "arch/arch.h"
#include "base/clock.h"
#include "base/proc.h"
#include "recorder/resident/scan.h"

// The kernel locks a process's mappings while it counts their pages, so a program that maps memory waits for an RSS
// scan.
enum { REST_PER_ROUND = 400, REST_WHILE_CLIMBING = 50, REST_BETWEEN_SMALL_HIGHS = 150, REST_BETWEEN_HIGHS = 5 };
#define HEAD_START_NS (100 * HT_MILLISECOND)

#define SLACK ((int64_t)(256 * HT_KIB))
#define STEEP_BYTES ((int64_t)(8 * HT_MIB)) // In one tick.
#define LARGE_BYTES ((int64_t)(48 * HT_MIB))
// A build starts thousands of short processes, and each would otherwise wait for the recorder.
#define BRIEF_NS (200 * HT_MILLISECOND)
#define SLACK_OF_BRIEF_CHILDREN ((int64_t)(32 * HT_MIB))
// A wrapper starts only a few, and the end of one of those is the run's.
enum { FEW_IMAGES = 32 };

// A high is noticed within one poll and scanned at the next, which is well within a second.
#define POLL_NS (250 * HT_MILLISECOND)
#define LASTING_NS (200 * HT_MILLISECOND)

static struct ht_ledger_rss_scan *exchange_with(const struct ht_ledger_reader *reader) {
    return &reader->map.memory.header->scan;
}

static bool is_brief_child(const struct ht_ledger_reader *reader, int64_t now_ns) {
    return !ht_ledger_reader_is_first(reader) && now_ns - reader->start_ns < BRIEF_NS;
}

void ht_rss_scan_set_slack(const struct ht_ledger_reader *reader, int64_t now_ns) {
    bool is_one_of_many = is_brief_child(reader, now_ns) && reader->rows.pending->capture->images.count > FEW_IMAGES;
    ht_store(exchange_with(reader)->slack_bytes, is_one_of_many ? SLACK_OF_BRIEF_CHILDREN : SLACK);
}

bool ht_rss_scan_is_awaited(const ht_ledger_readers *readers) {
    ht_each_reader (reader, readers)
        if (ht_load(exchange_with(reader)->is_wanted))
            return true;
    return false;
}

void ht_rss_scan_dismiss(const struct ht_ledger_reader *reader) {
    uint32_t *is_wanted = &exchange_with(reader)->is_wanted;
    if (ht_exchange(*is_wanted, false))
        syscall(SYS_futex, is_wanted, FUTEX_WAKE, INT32_MAX);
}

static bool differs(int64_t bytes, int64_t earlier_bytes) {
    return llabs(bytes / 2 - earlier_bytes / 2) > ht_max(earlier_bytes / 200, SLACK / 2);
}

static bool is_old(const struct ht_rss_scan_state *scan, int64_t now_ns) {
    return now_ns - scan->time_ns > ht_max(HT_SECOND, now_ns / 100);
}

// Pages may also pass from one use to another while both sums stay the same. That takes page faults, though in a tree
// they may be another process's.
static bool is_stale(const struct ht_ledger_reader *reader, bool have_pages_moved, int64_t now_ns) {
    const struct ht_rss_scan_state *last = &reader->scan;
    if (last->was_wanted)
        return now_ns - last->time_ns > HT_SECOND;
    return differs(reader->resident_bytes, last->resident_bytes) ||
           differs(reader->rows.live_bytes, last->heap_bytes) || (have_pages_moved && is_old(last, now_ns));
}

// Returns when the tree was last seen to have had page faults worth a scan.
static int64_t look_for_faults(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, int64_t now_ns) {
    if (now_ns < rounds->next_faults_ns)
        return rounds->faulted_ns;
    int64_t faults = 0;
    ht_each_reader (reader, readers)
        faults += ht_proc_page_faults(reader->pid);
    if (llabs(faults - rounds->faults) > SLACK / (int64_t)ht_page_size()) {
        rounds->faults = faults;
        rounds->faulted_ns = now_ns;
    }
    rounds->next_faults_ns = now_ns + HT_SECOND;
    return rounds->faulted_ns;
}

static bool is_above(int64_t bytes, int64_t earlier_bytes, int64_t parts) {
    return bytes - earlier_bytes > ht_max(earlier_bytes / parts, (int64_t)(8 * HT_MIB));
}

// A peak may be brief, and is what users ask about. But an RSS scan on the way up is soon out of date.
static bool is_well_above_fullest(const struct ht_ledger_reader *reader) {
    bool is_climbing = reader->resident_bytes - reader->last_usage.resident_bytes > SLACK;
    return is_above(reader->resident_bytes, reader->scan.most_resident_bytes, is_climbing ? 6 : 32);
}

// Imports climb in many small steps, and each scan of their hundreds of mappings takes milliseconds.
static bool is_worth_running_ahead(const struct ht_rss_scan_rounds *rounds, const struct ht_ledger_reader *reader,
                                   int64_t now_ns) {
    return is_well_above_fullest(reader) &&
           (now_ns >= rounds->next_small_high_ns ||
            reader->resident_bytes - reader->last_usage.resident_bytes >= STEEP_BYTES ||
            reader->resident_bytes - reader->scan.most_resident_bytes >= LARGE_BYTES);
}

// A fresh fork's pages are its parent's, and it may be one of very many.
static bool is_fresh_copy(const struct ht_ledger_reader *reader, int64_t now_ns) {
    return reader->is_forked && is_brief_child(reader, now_ns) && reader->rows.live_bytes < SLACK_OF_BRIEF_CHILDREN;
}

// Finalization frees what the end is about.
static bool has_memory_of_interest(const struct ht_ledger_reader *reader) {
    return ht_ledger_reader_has_memory(reader) && !ht_load(reader->map.memory.header->end_entries);
}

static void take(struct ht_ledger_reader *reader, int64_t now_ns) {
    struct ht_rss_scan_state *state = &reader->scan;
    int64_t peak_bytes = reader->rows.peak_bytes;
    ht_rss_scan_take(reader, now_ns);
    if (reader->rows.peak_bytes > peak_bytes)
        ht_ledger_reader_date_peak(reader, now_ns);
    state->was_wanted = state->is_wanted;
    state->time_ns = now_ns;
    state->resident_bytes = reader->resident_bytes;
    state->most_resident_bytes = ht_max(state->most_resident_bytes, state->resident_bytes);
    state->heap_bytes = reader->rows.live_bytes;
    ht_store(exchange_with(reader)->resident_bytes, state->resident_bytes);
    ht_store(exchange_with(reader)->heap_bytes, ht_minus(state->heap_bytes, reader->rows.pool_bytes));
}

// An RSS scan from before a fork has the parent alone in the pages that they now share, which would then count twice.
static void renew_parents(const ht_ledger_readers *readers, const struct ht_ledger_reader *child, int64_t now_ns) {
    const struct ht_process *processes = child->rows.pending->capture->processes.items;
    ht_each_reader (reader, readers) {
        if (processes[reader->process].pid == processes[child->process].parent_pid &&
            reader->scan.time_ns < child->start_ns && has_memory_of_interest(reader))
            take(reader, now_ns);
    }
}

// Whether the tree has stayed at a level that is well above any at which all its processes were scanned. No budget
// holds such a round back: each is 3% above the last, so together they cost no more than some thirty of the largest.
static bool has_lasting_high(struct ht_rss_scan_rounds *rounds, int64_t bytes, int64_t now_ns) {
    if (!is_above(bytes, rounds->scanned_bytes, 32)) {
        rounds->high_bytes = 0;
    } else if (!rounds->high_bytes || is_above(bytes, rounds->high_bytes, 32)) {
        rounds->high_bytes = bytes;
        rounds->high_ns = now_ns;
    }
    return rounds->high_bytes && now_ns - rounds->high_ns >= LASTING_NS && now_ns >= rounds->next_high_ns;
}

bool ht_rss_scan_poll(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, int64_t now_ns) {
    if (now_ns < rounds->poll_ns)
        return false;
    rounds->poll_ns = now_ns + POLL_NS;
    int64_t bytes = rounds->tick_bytes;
    ht_each_reader (reader, readers) {
        int64_t resident_bytes = ht_proc_resident_bytes(reader->pid);
        bytes += resident_bytes ? resident_bytes - reader->resident_bytes : 0;
    }
    return has_lasting_high(rounds, bytes, now_ns);
}

// The latest RSS scans of all processes are added up, so one that has shrunk must not stand beside a new one. That of
// a child's end gives way only to another process's new high.
static void renew_shrunk(const ht_ledger_readers *readers, bool has_new_high, int64_t now_ns) {
    ht_each_reader (reader, readers) {
        int64_t lost_bytes = reader->scan.resident_bytes - reader->resident_bytes;
        bool may_renew = has_memory_of_interest(reader)
                             ? !reader->scan.was_wanted
                             : has_new_high && ht_ledger_reader_has_memory(reader) &&
                                   !ht_ledger_reader_is_first(reader) && lost_bytes > SLACK_OF_BRIEF_CHILDREN / 2;
        if (may_renew && lost_bytes > ht_max(reader->resident_bytes / 32, (int64_t)(2 * HT_MIB)))
            take(reader, now_ns);
    }
}

void ht_rss_scan_round(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, struct ht_usage *usage,
                       bool is_last_tick) {
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = usage->time_ns;
    bool is_due = now_ns >= rounds->next_ns, is_high = has_lasting_high(rounds, usage->resident_bytes, now_ns);
    bool may_run_ahead = rounds->spent_ns < HEAD_START_NS + now_ns / REST_WHILE_CLIMBING;
    int64_t faulted_ns = is_due ? look_for_faults(rounds, readers, now_ns) : 0;
    bool has_worked = false, has_skipped = false, has_new_high = false;
    ht_each_reader (reader, readers) {
        bool is_wanted = reader->scan.is_wanted;
        ht_rss_scan_set_slack(reader, now_ns);
        bool has_changed =
            is_high || (is_due && is_stale(reader, faulted_ns > reader->scan.time_ns, now_ns)) ||
            (may_run_ahead && !reader->scan.was_wanted && is_worth_running_ahead(rounds, reader, now_ns));
        // Beside clones, the pages that a fork has inherited can only be estimated.
        has_changed &= !reader->is_forked || !reader->clones.count;
        bool is_needed = is_wanted || is_last_tick || (has_changed && !is_fresh_copy(reader, now_ns));
        if (is_needed && has_memory_of_interest(reader)) {
            if (reader->is_forked && !reader->scan.time_ns)
                renew_parents(readers, reader, now_ns);
            has_new_high |= is_well_above_fullest(reader);
            take(reader, now_ns);
            has_worked = true;
        }
        has_skipped |= !is_needed;
        if (is_wanted)
            ht_rss_scan_dismiss(reader);
    }
    if (has_worked)
        renew_shrunk(readers, has_new_high, now_ns);
    ht_each_reader (reader, readers)
        usage->resident_high_bytes = ht_max(usage->resident_high_bytes, reader->resident_high_bytes);

    int64_t cost_ns = has_worked ? ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns : 0;
    rounds->spent_ns += cost_ns;
    rounds->tick_bytes = usage->resident_bytes;
    rounds->poll_ns = now_ns + POLL_NS;
    if (is_due)
        rounds->next_ns = now_ns + REST_PER_ROUND * cost_ns;
    if (has_worked)
        rounds->next_small_high_ns = now_ns + REST_BETWEEN_SMALL_HIGHS * cost_ns;
    if (is_high)
        rounds->next_high_ns = now_ns + REST_BETWEEN_HIGHS * cost_ns;
    if (is_high || !has_skipped)
        rounds->scanned_bytes = ht_max(rounds->scanned_bytes, usage->resident_bytes);
}
