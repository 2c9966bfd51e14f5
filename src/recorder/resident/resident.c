#include "recorder/resident/resident.h"

#include "arch/arch.h"
#include "base/clock.h"

enum { REST_PER_ROUND = 80, REST_WHILE_STILL = 800, REST_WHILE_MAPPING = 5 };

// Keeps garbage in a ledger from overflowing the sums.
#define IMPOSSIBLE_BYTES ((uint64_t)1 << 48)

static struct ht_proc_status status_of(const struct ht_ledger_reader *reader) {
    const struct ht_ledger_header *header = reader->map.memory.header;
    struct ht_proc_status status = {0};
    if (ht_ledger_map_has_exited(&reader->map)) {
        status.resident_bytes = (int64_t)(header->exit_resident_bytes % IMPOSSIBLE_BYTES);
        status.peak_resident_bytes = (int64_t)(header->exit_peak_resident_bytes % IMPOSSIBLE_BYTES);
    } else if (ht_ledger_reader_has_memory(reader)) {
        ht_proc_status(reader->pid, &status);
    }
    return status;
}

static void measure(struct ht_ledger_reader *reader, const ht_ledger_readers *readers) {
    struct ht_proc_status status = status_of(reader);
    if (status.resident_bytes)
        reader->resident_bytes = status.resident_bytes;
    if (status.mapped_bytes)
        reader->mapped_bytes = status.mapped_bytes;
    bool has_risen = status.peak_resident_bytes > ht_max(reader->peak_resident_bytes, reader->earlier_peak_bytes);
    reader->resident_high_bytes = ht_max(reader->resident_bytes, has_risen ? status.peak_resident_bytes : 0);
    reader->peak_resident_bytes = ht_max(reader->peak_resident_bytes, reader->resident_high_bytes);

    // Until the next round, a forked child's first pages are taken to be its parent's. Parents come first in the list.
    if (!reader->has_been_measured && reader->is_forked) {
        reader->round_mapped_bytes = reader->mapped_bytes;
        ht_each_reader (other, readers)
            if (other->pid == reader->parent_pid)
                reader->shared_bytes = ht_min(reader->resident_bytes, other->resident_bytes);
    }
    // A process that was running before may be a fork of another that was.
    if (!reader->has_been_measured && reader->earlier_peak_bytes) {
        reader->round_mapped_bytes = reader->mapped_bytes;
        reader->shared_bytes = reader->resident_bytes;
    }
    reader->has_been_measured = true;
}

// Whether a hundredth of the tree's pages may have changed hands since the last round. Writing to an inherited page
// leaves the resident size as it was, but is a page fault.
static bool have_pages_moved(const ht_ledger_readers *readers) {
    int64_t moved_bytes = 0, own_bytes = 0;
    ht_each_reader (reader, readers) {
        if (!ht_ledger_reader_has_memory(reader))
            continue;
        int64_t faults = ht_proc_page_faults(reader->pid) - reader->round_page_faults;
        moved_bytes +=
            llabs(reader->resident_bytes - reader->round_resident_bytes) + llabs(faults) * (int64_t)ht_page_size();
        own_bytes += reader->resident_bytes - reader->shared_bytes;
    }
    return moved_bytes > own_bytes / 100;
}

// The pages of files and shared memory that the process has gained since the last round. Another process may have them
// too, so they count only once a round has divided them.
static int64_t undivided_bytes(const struct ht_ledger_reader *reader) {
    return ht_max(reader->mapped_bytes - reader->round_mapped_bytes, 0);
}

static bool is_much_undivided(const ht_ledger_readers *readers) {
    int64_t bytes = 0, own_bytes = 0;
    ht_each_reader (reader, readers) {
        bytes += undivided_bytes(reader);
        own_bytes += reader->resident_bytes - reader->shared_bytes;
    }
    return bytes > ht_max(own_bytes / 32, (int64_t)(8 * HT_MIB));
}

static void measure_sharing(struct ht_ledger_reader *reader) {
    reader->round_mapped_bytes = reader->mapped_bytes;
    reader->round_resident_bytes = reader->resident_bytes;
    reader->round_page_faults = ht_proc_page_faults(reader->pid);
    int64_t proportional_bytes = ht_proc_proportional_bytes(reader->pid);
    ht_vector_each (clone, &reader->clones)
        proportional_bytes += proportional_bytes ? ht_proc_share_of_shared_bytes((int)*clone) : 0;
    if (proportional_bytes)
        reader->shared_bytes = ht_max(reader->resident_bytes - proportional_bytes, 0);
}

// A process that ends during a round leaves its share to those that are read after it, so it must not keep it too.
static void drop_share_if_ended(struct ht_ledger_reader *reader) {
    struct ht_proc_status status;
    ht_proc_status(reader->pid, &status);
    // A process also shows no memory once its first thread has ended.
    if (!status.resident_bytes && ht_proc_thread_count(reader->pid) <= 1)
        reader->shared_bytes = reader->resident_bytes;
}

static size_t count_running(const ht_ledger_readers *readers) {
    size_t running = 0;
    ht_each_reader (reader, readers)
        running += ht_ledger_reader_has_memory(reader);
    return running;
}

static void hold_round(struct ht_resident *resident, const ht_ledger_readers *readers, int64_t now_ns) {
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    ht_each_reader (reader, readers)
        if (ht_ledger_reader_has_memory(reader))
            measure_sharing(reader);
    ht_each_reader (reader, readers)
        if (ht_ledger_reader_has_memory(reader))
            drop_share_if_ended(reader);
    resident->round_cost_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    resident->round_ns = now_ns;
    resident->round_running = count_running(readers);
}

static void hold_round_if_due(struct ht_resident *resident, const ht_ledger_readers *readers, int64_t now_ns) {
    int64_t soonest_ns =
        resident->round_ns + ht_max(REST_WHILE_MAPPING * resident->round_cost_ns, 200 * HT_MILLISECOND);
    if (now_ns < resident->next_look_ns && (now_ns < soonest_ns || !is_much_undivided(readers)))
        return;
    if (count_running(readers) != resident->round_running ||
        now_ns >= resident->round_ns + REST_WHILE_STILL * resident->round_cost_ns || have_pages_moved(readers))
        hold_round(resident, readers, now_ns);
    resident->next_look_ns = now_ns + REST_PER_ROUND * resident->round_cost_ns;
}

// The tree never has less than one of its processes.
static void add_up(const ht_ledger_readers *readers, struct ht_usage *usage) {
    bool has_running = count_running(readers);
    int64_t sum = 0, largest = 0, highest = 0;
    ht_each_reader (reader, readers) {
        highest = ht_max(highest, reader->resident_high_bytes);
        if (has_running && !ht_ledger_reader_has_memory(reader))
            continue;
        largest = ht_max(largest, reader->resident_bytes);
        sum += has_running ? ht_max(reader->resident_bytes - reader->shared_bytes - undivided_bytes(reader), 0) : 0;
    }
    usage->resident_bytes = ht_max(sum, largest);
    usage->resident_high_bytes = ht_max(usage->resident_bytes, highest);
}

void ht_resident_measure(struct ht_resident *resident, const ht_ledger_readers *readers, struct ht_usage *usage) {
    ht_each_reader (reader, readers)
        measure(reader, readers);
    if (ht_count_working_images(readers) > 1)
        hold_round_if_due(resident, readers, usage->time_ns);
    add_up(readers, usage);
}

void ht_resident_follow_scans(struct ht_resident *resident, const ht_ledger_readers *readers, struct ht_usage *usage) {
    int64_t unshared_bytes = 0;
    ht_each_reader (reader, readers)
        if (reader->scan.time_ns == usage->time_ns && !reader->scan.was_wanted && !reader->clones.count)
            unshared_bytes += ht_max(reader->shared_bytes - reader->scan.shared_bytes, 0);
    if (resident->round_ns == usage->time_ns ||
        unshared_bytes <= ht_max(usage->resident_bytes / 32, (int64_t)(8 * HT_MIB)))
        return;
    hold_round(resident, readers, usage->time_ns);
    add_up(readers, usage);
}
