// What the ledger says now: the totals, and the stacks that hold the most.
#include <malloc.h>

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/store/rows.h"
#include "agent/store/stack_table.h"
#include "api/api.h"
#include "api/sized.h"

// The totals at the last heaptide_reset. A forked child or a new recording starts from nothing.
static struct baseline {
    int32_t pid;
    uint32_t recording_number;
    struct ht_tally total;
} baseline;

enum tier { UNTRACKED, SAMPLED, TRACKED, TIERS };

struct sums {
    struct ht_tally live, total, tiers[TIERS], allocators[HT_ALLOCATOR_COUNT];
    uint64_t ledger_bytes;
};

static struct ht_tally load(const struct ht_tally *tally) {
    return (struct ht_tally){ht_load(tally->bytes), ht_load(tally->blocks)};
}

static void add(struct ht_tally *sum, struct ht_tally tally) {
    *sum = ht_tally_plus(*sum, tally);
}

static void add_row(void *context, union ht_row_key key, const struct ht_ledger_row *row) {
    struct sums *sums = context;
    struct ht_tally live = load(&row->live);
    bool has_no_stack = key.size_class == HT_SIZE_CLASS_UNSAMPLED || key.node == ht_markers.off_node;
    enum tier tier = key.size_class ? SAMPLED : TRACKED;
    add(&sums->live, live);
    add(&sums->total, load(&row->total));
    add(&sums->tiers[has_no_stack ? UNTRACKED : tier], live);
    add(&sums->allocators[key.allocator % HT_ALLOCATOR_COUNT], live);
}

static void add_blocks_without_rows(struct sums *sums) {
    struct ht_tally live = ht_tally_minus(ht_peak_live(), sums->live);
    add(&sums->live, live);
    add(&sums->total, ht_sized_total());
    add(&sums->tiers[UNTRACKED], live);
    add(&sums->allocators[HT_ALLOCATOR_MALLOC], live);
}

static struct sums sum_rows(void) {
    struct sums sums = {0};
    if (ht_agent.has_tables && ht_lock()) {
        ht_rows_visit(add_row, &sums);
        if (ht_agent.slow_flags & HT_SLOW_SIZED)
            add_blocks_without_rows(&sums);
        sums.ledger_bytes = ht_ledger_bytes();
        ht_unlock();
    }
    return sums;
}

enum heaptide_code heaptide_reset(struct heaptide_error *error) {
    HT_DEFER(heaptide_reset, error);
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    enum heaptide_code code = ht_api_require_recording(error);
    if (code)
        return code;
    baseline = (struct baseline){ht_agent.pid, ht_agent.recording_number, sum_rows().total};
    ht_peak_restart_high();
    return HEAPTIDE_OK;
}

static void fill_in_counts(struct heaptide_stats *stats, const struct sums *sums) {
    struct ht_tally peak = load(&ht_peak.high), total = sums->total;
    if (baseline.pid == ht_agent.pid && baseline.recording_number == ht_agent.recording_number)
        total = ht_tally_minus(total, baseline.total);
    else
        peak.bytes = ht_max(peak.bytes, ht_peak_epoch());
    // Threads that run in parallel flush their counters late.
    peak = sums->live.bytes > peak.bytes ? sums->live : peak;
    HT_SET_STATS(stats, peak, peak);
    HT_SET_STATS(stats, total, total);
    HT_SET_STATS(stats, untracked, sums->tiers[UNTRACKED]);
    HT_SET_STATS(stats, sampled, sums->tiers[SAMPLED]);
    HT_SET_STATS(stats, tracked, sums->tiers[TRACKED]);
    HT_SET_STATS(stats, pool, sums->allocators[HT_ALLOCATOR_CUSTOM]);
    stats->live_bytes = stats->untracked_bytes + stats->sampled_bytes + stats->tracked_bytes;
    stats->live_count = stats->untracked_count + stats->sampled_count + stats->tracked_count;
    stats->peak_bytes = ht_max(stats->peak_bytes, stats->live_bytes);
    stats->level = ht_agent.recording_number ? (enum heaptide_level)ht_settings.level : HEAPTIDE_LEVEL_DEFAULT;
    stats->overhead_bytes = sums->ledger_bytes + ht_pages_resident_bytes();
}

static bool ask_jemalloc(const struct link_map *library, struct heaptide_stats *stats) {
    int (*control)(const char *, void *, size_t *, void *, size_t) = ht_address_in(library, "mallctl");
    if (!control)
        return false;
    size_t size = sizeof(uint64_t);
    control("epoch", NULL, NULL, &(uint64_t){1}, size); // Refreshes the statistics.
    control("stats.allocated", &stats->allocator_used_bytes, &size, NULL, 0);
    control("stats.mapped", &stats->allocator_capacity_bytes, &size, NULL, 0);
    stats->allocator_name = "jemalloc";
    return true;
}

static bool ask_tcmalloc(const struct link_map *library, struct heaptide_stats *stats) {
    int (*property)(const char *, uint64_t *) = ht_address_in(library, "MallocExtension_GetNumericProperty");
    if (!property)
        return false;
    uint64_t unmapped_bytes = 0;
    property("generic.current_allocated_bytes", &stats->allocator_used_bytes);
    property("generic.heap_size", &stats->allocator_capacity_bytes);
    property("tcmalloc.pageheap_unmapped_bytes", &unmapped_bytes);
    stats->allocator_capacity_bytes -= unmapped_bytes;
    stats->allocator_name = "tcmalloc";
    return true;
}

static bool ask_mimalloc(const struct link_map *library, struct heaptide_stats *stats, uint64_t counted_bytes) {
    void (*describe)(void *, void *, void *, void *, void *, uint64_t *committed, void *, void *) =
        ht_address_in(library, "mi_process_info");
    if (!describe)
        return false;
    describe(NULL, NULL, NULL, NULL, NULL, &stats->allocator_capacity_bytes, NULL, NULL);
    stats->allocator_used_bytes = counted_bytes;
    stats->allocator_name = "mimalloc";
    return true;
}

// glibc's struct mallinfo2, which older headers lack. Before 2.33 there are only the same fields as int.
struct glibc_stats {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

static bool ask_glibc(const struct link_map *library, struct heaptide_stats *stats) {
    struct glibc_stats (*wide)(void) = ht_address_in(library, "mallinfo2"), info;
    struct mallinfo (*narrow)(void) = ht_address_in(library, "mallinfo");
    if (!narrow || !ht_is_libc(library))
        return false;
    if (wide) {
        info = wide();
    } else {
        struct mallinfo old = narrow();
        info = (struct glibc_stats){(unsigned)old.arena, .hblkhd = (unsigned)old.hblkhd,
                                    .uordblks = (unsigned)old.uordblks};
    }
    stats->allocator_used_bytes = info.uordblks + info.hblkhd;
    stats->allocator_capacity_bytes = info.arena + info.hblkhd;
    stats->allocator_name = "glibc";
    return true;
}

// Asks the program's malloc what it is and how much it holds. `counted_bytes` is for one that keeps no such count.
static void describe_allocator(struct heaptide_stats *stats, uint64_t counted_bytes) {
    const struct link_map *library = ht_definer_of(_r_debug.r_map, "malloc");
    if (library && library == ht_own_link() && library->l_prev)
        library = ht_definer_of(library->l_next, "malloc");
    if (!ask_jemalloc(library, stats) && !ask_tcmalloc(library, stats) &&
        !ask_mimalloc(library, stats, counted_bytes) && !ask_glibc(library, stats))
        stats->allocator_name = "unknown";
}

enum heaptide_code heaptide_stats(struct heaptide_stats *theirs, struct heaptide_error *error) {
    HT_DEFER(heaptide_stats, theirs, error);
    HT_OUTSIDE_CALL();
    if (!theirs || theirs->struct_size < sizeof theirs->struct_size)
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "struct_size must be the size of struct heaptide_stats");
    struct heaptide_stats stats = {0};
    HT_HOLD_SESSION();
    struct sums sums = sum_rows();
    if (ht_agent.has_tables)
        fill_in_counts(&stats, &sums);
    if (theirs->struct_size > offsetof(struct heaptide_stats, allocator_name))
        describe_allocator(&stats, ht_api_bytes(sums.allocators[HT_ALLOCATOR_MALLOC]));
    ht_api_fill(theirs, &stats, sizeof stats);
    return ht_agent.is_abandoned ? ht_api_fail_abandoned(error) : HEAPTIDE_OK;
}

struct stack_sum {
    uint64_t key;
    struct ht_tally live;
};

static void add_to_stack(void *table, union ht_row_key key, const struct ht_ledger_row *row) {
    struct ht_tally live = load(&row->live);
    if (ht_tally_is_zero(live) || key.node == ht_markers.unsampled_node || key.size_class == HT_SIZE_CLASS_CORRECTION)
        return;
    struct stack_sum *sum = ht_word_table_insert(table, (uint64_t)key.node + 1);
    if (sum)
        add(&sum->live, live);
}

static struct ht_tally live_of(const void *sum, __attribute__((unused)) const void *context) {
    return ((const struct stack_sum *)sum)->live;
}

size_t heaptide_top_stacks(struct heaptide_stack *stacks, size_t capacity, size_t item_size) {
    HT_DEFER(heaptide_top_stacks, stacks, capacity, item_size);
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    if (!ht_agent.has_tables || !ht_lock())
        return 0;
    struct ht_word_table sums = {sizeof(struct stack_sum)};
    ht_rows_visit(add_to_stack, &sums);
    ht_unlock();
    size_t filled = ht_rank_stacks(&sums, live_of, NULL, stacks, capacity, item_size);
    ht_word_table_clear(&sums);
    return filled;
}
