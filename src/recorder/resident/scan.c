// Large blocks, mappings and arenas are looked up page by page. Of the small blocks only the sum is known: it is taken
// out of the resident pages that their allocator has, and what remains of those is free space.
#include "recorder/resident/scan.h"

#include "arch/arch.h"
#include "base/search.h"
#include "ledger/large_blocks.h"
#include "recorder/resident/lines.h"
#include "recorder/resident/pools.h"
#include "recorder/resident/regions.h"

enum { LARGEST_IN_ARENAS = 512, MALLOC_OVERHEAD = 16 };

// Keeps garbage in a ledger from overflowing the sums.
#define MOST_ROW_BYTES ((int64_t)1 << 42)

struct scanner {
    struct ht_ledger_rows *rows;
    struct ht_regions regions;
    struct ht_rss_scan scan;
    ht_untouched_rows untouched;
    struct ht_map large_rows;       // To an index in `large_bytes`, plus 1.
    HT_VECTOR(int64_t) large_bytes; // How much of a row lies in large blocks.
    int64_t *claimed;               // For each region, the resident bytes that lie in large blocks.
    int64_t unknown_bytes, inherited_bytes;
    bool has_arenas, is_forked;
    ht_pool_parts unseen_pools;
    struct ht_ledger_large_block emptiest; // The block with the most bytes that were not resident.
    int64_t emptiest_bytes;
};

static int by_address(const void *a, const void *b) {
    return ht_order(((const struct ht_ledger_large_block *)a)->address,
                    ((const struct ht_ledger_large_block *)b)->address);
}

// With the capture's rows in place of the ledger's. The labels go to `labels`, unless that is NULL.
static ht_large_blocks read_large_blocks(struct ht_ledger_rows *rows, ht_large_blocks *labels) {
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    ht_large_blocks found = {0};
    for (unsigned tier = 0; tier < HT_LARGE_BLOCK_TIERS; tier++) {
        // Acquire, with the release in the agent's large_blocks.c: the tier lies within used_bytes.
        uint64_t offset = (uint64_t)ht_acquire(memory->header->large_block_tiers[tier]) * HT_LEDGER_WORD;
        size_t count = (size_t)HT_FIRST_TIER_LARGE_BLOCKS << tier;
        const struct ht_ledger_large_block *entries = ht_ledger_bytes_at(memory, offset, count * sizeof *entries);
        for (size_t i = 0; entries && i < count; i++) {
            struct ht_ledger_large_block block;
            if (!ht_large_entry_read(&entries[i], &block) || block.size > (uint64_t)MOST_ROW_BYTES)
                continue;
            bool is_arena = !block.row;
            if (labels && block.address & HT_LABEL_TAG)
                ht_vector_push(labels, block);
            if (block.address >= 2 * HT_USER_ADDRESS_LIMIT)
                continue;
            block.row = is_arena ? 0 : ht_ledger_rows_find(rows, (uint32_t)block.row);
            if (is_arena || block.row)
                ht_vector_push(&found, block);
        }
    }
    ht_vector_sort(&found, by_address);
    return found;
}

static size_t first_region_above(const struct ht_regions *regions, uint64_t address) {
    return ht_first_where(at, 0, regions->all.count, regions->all.items[at].end > address);
}

// A pool's block lies within memory that something else accounts for, and so claims none.
static int64_t resident_bytes_of(struct scanner *scanner, uint64_t start, uint64_t end, bool claims) {
    int64_t sum = 0;
    for (size_t i = first_region_above(&scanner->regions, start); i < scanner->regions.all.count; i++) {
        const struct ht_region *region = &scanner->regions.all.items[i];
        if (region->start >= end)
            break;
        int64_t bytes = ht_regions_resident_bytes(&scanner->regions, region, ht_max(start, region->start),
                                                  ht_min(end, region->end));
        bytes = ht_min(bytes, region->resident_bytes - (claims ? scanner->claimed[i] : 0));
        scanner->claimed[i] += claims ? bytes : 0;
        sum += bytes;
    }
    return sum;
}

static void count_large_block(struct scanner *scanner, struct ht_ledger_large_block block) {
    bool is_pool = block.address >= HT_USER_ADDRESS_LIMIT;
    uint64_t start = block.address % HT_USER_ADDRESS_LIMIT;
    int64_t resident = resident_bytes_of(scanner, start, start + block.size, !is_pool);
    if (!is_pool)
        scanner->scan.parts[block.row ? HT_PART_HEAP : HT_PART_ARENAS] += resident;
    scanner->has_arenas |= !block.row;
    if (!block.row)
        return;
    uint32_t *index = ht_map_insert(&scanner->large_rows, block.row);
    *index = *index ? *index : (uint32_t)ht_vector_push(&scanner->large_bytes, 0) + 1;
    scanner->large_bytes.items[*index - 1] = ht_plus(scanner->large_bytes.items[*index - 1], (int64_t)block.size);
    if ((int64_t)block.size - resident > scanner->emptiest_bytes) {
        scanner->emptiest = block;
        scanner->emptiest_bytes = (int64_t)block.size - resident;
    }
    if (resident < (int64_t)block.size)
        ht_vector_push(&scanner->untouched, (struct ht_untouched){(uint32_t)block.row, (int64_t)block.size - resident});
}

// The resident bytes of a part of a region, outside the large blocks.
static int64_t resident_between_blocks(struct scanner *scanner, const ht_large_blocks *found, uint64_t start,
                                       uint64_t end) {
    int64_t sum = 0;
    for (size_t i = ht_first_where(at, 0, found->count, found->items[at].address >= start); start < end; i++) {
        struct ht_ledger_large_block next = i < found->count ? found->items[i] : (struct ht_ledger_large_block){end};
        if (next.address > start)
            sum += resident_bytes_of(scanner, start, ht_min(next.address, end), false);
        start = ht_max(start, next.address + next.size);
    }
    return sum;
}

// What a forked child still shares is its parent's.
static int64_t claim_for_pool(struct scanner *scanner, const ht_large_blocks *found,
                              struct ht_ledger_pool_range range) {
    int64_t sum = 0;
    for (size_t i = first_region_above(&scanner->regions, range.start); i < scanner->regions.all.count; i++) {
        const struct ht_region *region = &scanner->regions.all.items[i];
        uint64_t start = ht_max(range.start, region->start), end = ht_min(range.end, region->end);
        if (region->start >= range.end)
            break;
        int64_t left = region->resident_bytes - scanner->claimed[i] - (scanner->is_forked ? region->shared_bytes : 0);
        if (left <= 0 || region->kind == HT_REGION_FILE)
            continue;
        bool is_whole = end - start == region->end - region->start;
        int64_t bytes = is_whole ? left : resident_between_blocks(scanner, found, start, end);
        scanner->claimed[i] += ht_min(bytes, left);
        sum += ht_min(bytes, left);
    }
    return sum;
}

static void count_pools(struct scanner *scanner, const ht_large_blocks *found, struct ht_pools *pools) {
    for (size_t i = 0; i < pools->ranges.count; i++)
        pools->resident_bytes[i] = claim_for_pool(scanner, found, pools->ranges.items[i]);
    struct ht_pool_totals parts = ht_pools_divide(pools, &scanner->rows->stacks);
    scanner->scan.parts[HT_PART_HEAP] += parts.unseen_bytes;
    scanner->scan.parts[HT_PART_ALLOCATOR] += parts.capacity_bytes;
    scanner->scan.parts[HT_PART_REST] += parts.earlier_bytes;
    scanner->unseen_pools = parts.unseen;
}

static void count_region(struct scanner *scanner, const struct ht_region *region, int64_t bytes) {
    static const enum ht_part parts[HT_REGION_KIND_COUNT] = {[HT_REGION_MALLOC] = HT_PART_ALLOCATOR,
                                                             [HT_REGION_STACK] = HT_PART_STACKS,
                                                             [HT_REGION_FILE] = HT_PART_FILES,
                                                             [HT_REGION_SHARED] = HT_PART_SHARED,
                                                             [HT_REGION_PROFILER] = HT_PART_PROFILER};
    struct ht_rss_scan *scan = &scanner->scan;
    int64_t others_bytes = ht_max(region->resident_bytes - region->proportional_bytes, 0);
    if (region->is_accessible && (region->kind == HT_REGION_ANONYMOUS || region->kind == HT_REGION_MALLOC))
        scan->mapped_heap_bytes += (int64_t)(region->end - region->start);
    if (region->kind == HT_REGION_FILE) {
        scan->mapped_file_bytes += region->is_accessible ? (int64_t)(region->end - region->start) : 0;
        // Static data that has been written. What exceeds a fork's private pages is still its parent's.
        int64_t written_bytes = ht_take_up_to(&bytes, region->anonymous_bytes);
        int64_t private_bytes = scanner->is_forked ? region->resident_bytes - region->shared_bytes : written_bytes;
        scan->parts[HT_PART_REST] += ht_take_up_to(&written_bytes, private_bytes);
        scan->parts[HT_PART_SHARED] += written_bytes;
        scan->shared_file_bytes += ht_min(others_bytes, bytes);
    } else if (scanner->is_forked && (region->kind == HT_REGION_ANONYMOUS || region->kind == HT_REGION_MALLOC)) {
        scanner->inherited_bytes += ht_take_up_to(&bytes, region->shared_bytes);
    }
    // The ledger is shared with the recorder, which is no part of the tree.
    scan->shared_bytes += region->kind == HT_REGION_PROFILER ? 0 : others_bytes;
    *(region->kind == HT_REGION_ANONYMOUS ? &scanner->unknown_bytes : &scan->parts[parts[region->kind]]) += bytes;
}

// What is live in a row and is not in a large block.
static struct ht_tally small_blocks_in(const struct scanner *scanner, uint32_t row) {
    if (scanner->rows->pending->capture->rows.items[row].allocator == HT_ALLOCATOR_CUSTOM)
        return (struct ht_tally){0};
    struct ht_tally live = ht_pending_live(scanner->rows->pending, row);
    uint32_t index = live.bytes ? ht_map_get(&scanner->large_rows, row) : 0;
    live.bytes = index ? ht_max(ht_minus(live.bytes, scanner->large_bytes.items[index - 1]), 0) : live.bytes;
    return (struct ht_tally){live.bytes % MOST_ROW_BYTES, live.blocks % MOST_ROW_BYTES};
}

// Sampling alone can put the small blocks a little above the pages that hold them.
static void spread_untouched(struct scanner *scanner, int64_t bytes, int64_t small_bytes) {
    if (bytes < (int64_t)(4 * HT_MIB) || bytes < small_bytes / 4)
        return;
    ht_vector_each (row, &scanner->rows->members) {
        double share = (double)small_blocks_in(scanner, *row).bytes / (double)small_bytes;
        if (share > 0 && share <= 1)
            ht_vector_push(&scanner->untouched, (struct ht_untouched){*row, (int64_t)(share * (double)bytes)});
    }
}

static void count_small_blocks(struct scanner *scanner) {
    struct ht_tally all = {0};
    int64_t python_bytes = 0, *parts = scanner->scan.parts;
    ht_vector_each (row, &scanner->rows->members) {
        struct ht_tally small = small_blocks_in(scanner, *row);
        uint32_t allocator = scanner->rows->pending->capture->rows.items[*row].allocator;
        bool fits =
            !scanner->has_arenas || llabs(small.bytes) * HT_ONE_BLOCK <= LARGEST_IN_ARENAS * llabs(small.blocks);
        all = ht_tally_plus(all, small);
        if (fits && (allocator == HT_ALLOCATOR_PYTHON_MEM || allocator == HT_ALLOCATOR_PYTHON_OBJECT))
            python_bytes = ht_plus(python_bytes, small.bytes);
    }
    // Neither the mimalloc of a free-threaded Python nor a preloaded allocator has pages that can be told from others.
    if (python_bytes > 0 && !scanner->has_arenas)
        parts[HT_PART_ARENAS] += ht_take_up_to(&scanner->unknown_bytes, INT64_MAX);
    else if (scanner->regions.has_other_malloc)
        parts[HT_PART_ALLOCATOR] += ht_take_up_to(&scanner->unknown_bytes, INT64_MAX);

    int64_t small_bytes = ht_max(all.bytes, 0), left = small_bytes;
    left -= ht_take_up_to(&parts[HT_PART_ARENAS], ht_min(python_bytes, left));
    int64_t *const homes[] = {&parts[HT_PART_ALLOCATOR], &scanner->unknown_bytes, &parts[HT_PART_ARENAS],
                              &scanner->inherited_bytes};
    for (size_t i = 0; i < HT_COUNT(homes); i++)
        left -= ht_take_up_to(homes[i], left);
    parts[HT_PART_HEAP] += small_bytes - left;
    spread_untouched(scanner, left, small_bytes);

    // Blocks that no row has would pass for free space. That can be no more than the image itself has freed.
    if (ht_load(scanner->rows->stacks.memory->header->may_have_earlier_blocks)) {
        int64_t free_bytes = ht_plus(ht_minus(scanner->rows->peak_bytes, scanner->rows->live_bytes),
                                     all.blocks / HT_ONE_BLOCK * MALLOC_OVERHEAD);
        for (enum ht_part part = HT_PART_ALLOCATOR; part <= HT_PART_ARENAS; part++)
            scanner->unknown_bytes +=
                ht_take_up_to(&parts[part], parts[part] - ht_take_up_to(&free_bytes, parts[part]));
    }
    parts[HT_PART_SHARED] += scanner->inherited_bytes;
    parts[HT_PART_REST] += scanner->unknown_bytes;
}

static void commit(struct scanner *scanner, ht_untouched_rows *untouched) {
    struct ht_pending *pending = scanner->rows->pending;
    ht_vector_each (each, &scanner->untouched)
        if (pending->capture->rows.items[each->row].allocator != HT_ALLOCATOR_CUSTOM)
            scanner->scan.untouched_bytes = ht_plus(scanner->scan.untouched_bytes, each->bytes);
    ht_vector_push(&pending->capture->scans, scanner->scan);
    ht_ledger_rows_set_pools(scanner->rows, &scanner->unseen_pools);
    ht_vector_each (each, untouched)
        ht_pending_step(pending, HT_SERIES_UNTOUCHED, each->row, (struct ht_tally){-each->bytes});
    ht_vector_each (each, &scanner->untouched)
        ht_pending_step(pending, HT_SERIES_UNTOUCHED, each->row, (struct ht_tally){each->bytes});
    ht_vector_free(untouched);
    *untouched = scanner->untouched;
    scanner->untouched = (ht_untouched_rows){0};
}

// A block that is freed after smaps was read and before pagemap is seems untouched, and its pages seem to be nobody's.
static bool has_lost_a_block(const struct scanner *scanner) {

    if (ht_min(scanner->emptiest_bytes, scanner->scan.parts[HT_PART_REST] + scanner->scan.parts[HT_PART_ALLOCATOR]) <=
        scanner->regions.resident_bytes / 8)
        return false;
    ht_auto_vector ht_large_blocks now = read_large_blocks(scanner->rows, NULL);
    ht_vector_each (block, &now)
        if (block->address == scanner->emptiest.address)
            return false;
    return true;
}

void ht_rss_scan_take(struct ht_ledger_reader *reader, int64_t now_ns) {
    struct ht_ledger_rows *rows = &reader->rows;
    ht_auto_vector ht_large_blocks labels = {0}, found = read_large_blocks(rows, &labels);
    struct scanner scanner = {rows, .scan = {rows->image, now_ns}, .is_forked = reader->is_forked};
    struct ht_pools pools;
    if (!ht_pools_init(&pools, rows->stacks.memory))
        return;
    if (!ht_regions_init(&scanner.regions, rows->stacks.pid)) {
        ht_pools_deinit(&pools);
        return;
    }
    // The process may have grown since this tick measured it.
    reader->resident_high_bytes = ht_max(reader->resident_high_bytes, scanner.regions.resident_bytes);
    reader->peak_resident_bytes = ht_max(reader->peak_resident_bytes, reader->resident_high_bytes);
    ht_regions_leave_out_clones(&scanner.regions, reader->clones.count);
    scanner.claimed = ht_new(int64_t, scanner.regions.all.count);
    ht_vector_each (block, &found)
        count_large_block(&scanner, *block);
    count_pools(&scanner, &found, &pools);
    for (size_t i = 0; i < scanner.regions.all.count; i++) {
        const struct ht_region *region = &scanner.regions.all.items[i];
        count_region(&scanner, region, region->resident_bytes - scanner.claimed[i]);
    }
    count_small_blocks(&scanner);
    struct ht_beside_scan beside = {0};
    int64_t *parts = scanner.scan.parts;
    parts[HT_PART_COPIED] = ht_lines_find(reader, &scanner.regions, &found, &labels, scanner.unknown_bytes, &beside);
    parts[HT_PART_REST] -= parts[HT_PART_COPIED];
    // Of a process that ended meanwhile, only some mappings were seen.
    if ((ht_ledger_map_is_stopped(&reader->map) || !ht_ledger_map_is_final(&reader->map, reader->pid)) &&
        !has_lost_a_block(&scanner)) {
        commit(&scanner, &reader->scan.untouched);
        reader->scan.shared_bytes = scanner.scan.shared_bytes;
        ht_beside_heap_replace(&reader->beside_heap, &beside);
    }

    ht_beside_scan_deinit(&beside);
    ht_pools_deinit(&pools);
    ht_vector_free(&scanner.unseen_pools);
    ht_vector_free(&scanner.untouched);
    free(scanner.claimed);
    ht_vector_free(&scanner.large_bytes);
    ht_map_free(&scanner.large_rows);
    ht_regions_deinit(&scanner.regions);
}
