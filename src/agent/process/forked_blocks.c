#include "agent/process/forked_blocks.h"

#include <sys/mman.h>

#include "agent/core/lock.h"
#include "agent/core/probe.h"
#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/count/blocks.h"
#include "agent/count/shadow.h"
#include "agent/store/large_blocks.h"

// A kind of entry that only the list has. The child turns it into a block.
enum { MAY_BE_PADDED = HT_INHERITED_KIND_COUNT };

// The copies of a smaller heap are not worth slowing a fork for.
#define LEAST_HEAP_BYTES HT_MIB
#define LEAST_WEIGHT (16 * HT_KIB)

struct list {
    uint64_t ledger_id;
    size_t count;
    struct ht_ledger_inherited entries[HT_MOST_INHERITED];
};

static __thread struct list *list __attribute__((tls_model("initial-exec")));

struct listing {
    uint64_t least_weight; // 0 if only labels are wanted.
    uint64_t unlisted_bytes, large_bytes;
    size_t stride;
};

// Of the entries that are lighter than the least weight, one is listed each time that they add up to it.
static void add(struct listing *listing, struct ht_ledger_inherited entry) {
    if (entry.kind != HT_INHERITED_LABEL && entry.weight < listing->least_weight) {
        listing->unlisted_bytes += entry.weight;
        if (listing->unlisted_bytes < listing->least_weight)
            return;
        listing->unlisted_bytes -= listing->least_weight;
        entry.weight = listing->least_weight;
    }
    if (!list) {
        long address =
            ht_syscall(SYS_mmap, NULL, sizeof *list, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (address < 0)
            return;
        list = (struct list *)address;
        list->ledger_id = ht_sent_ledger_id;
    }
    if (list->count < HT_MOST_INHERITED)
        list->entries[list->count++] = entry;
}

static void add_large_block(void *context, struct ht_ledger_large_block block) {
    struct listing *listing = context;
    struct ht_ledger_inherited entry = {block.address & ~HT_LABEL_TAG, block.size, block.size};
    if (block.address & HT_LABEL_TAG) {
        entry.kind = HT_INHERITED_LABEL;
        entry.node = (uint32_t)block.row;
    } else if (block.row && block.address < HT_CUSTOM_TAG && listing->least_weight) {
        entry.node = ht_ledger_row((uint32_t)block.row)->key.node;
        listing->large_bytes += block.size;
    } else {
        return;
    }
    add(listing, entry);
}

static void add_block(void *context, uintptr_t address, size_t size, uint32_t row) {
    struct listing *listing = context;
    union ht_row_key key = ht_ledger_row(row)->key;
    bool is_large = size > HT_SHADOW_MAX_SIZE && !key.size_class;
    if (is_large || !size || address >= HT_CUSTOM_TAG || key.size_class == HT_SIZE_CLASS_UNSAMPLED)
        return;
    bool is_pythons = key.allocator == HT_ALLOCATOR_PYTHON_MEM || key.allocator == HT_ALLOCATOR_PYTHON_OBJECT;
    uint64_t weight = key.size_class ? (uint64_t)ht_sampler_weight(size).bytes : size;
    bool may_be_padded = is_pythons && key.size_class && size <= HT_HOME_OFFSET;
    add(listing, (struct ht_ledger_inherited){address, size, weight * listing->stride, key.node,
                                              may_be_padded ? MAY_BE_PADDED : HT_INHERITED_BLOCK});
}

static void add_small_blocks(struct listing *listing, uint64_t heap_bytes) {
    ht_block_table_sample(add_block, listing);
    if (ht_agent.level == HT_LEVEL_SAMPLE)
        return;
    // However large the heap, this much of it is read. At the count level that holds some 500 samples.
    listing->stride = 1 + heap_bytes / (ht_agent.level == HT_LEVEL_EXACT ? 8 * HT_MIB : 32 * HT_MIB);
    ht_shadow_sample(listing->stride, add_block, listing);
}

void ht_forked_blocks_list(void) {
    if (!ht_enter_quickly(&ht_agent.gate, HT_GATE_OPEN))
        return;
    if (ht_agent.level && ht_settings.socket_id && !ht_settings.only_pid && !ht_load(ht_is_sandboxed)) {
        uint64_t heap_bytes = (uint64_t)ht_max(ht_load(ht_peak.total), 0);
        struct listing listing = {.stride = 1};
        if (heap_bytes >= LEAST_HEAP_BYTES)
            listing.least_weight = ht_max(heap_bytes / (HT_MOST_INHERITED / 2), LEAST_WEIGHT);
        ht_large_blocks_visit(add_large_block, &listing);
        if (listing.least_weight)
            add_small_blocks(&listing, heap_bytes - ht_min(heap_bytes, listing.large_bytes));
    }
    ht_leave();
}

void ht_forked_blocks_drop(void) {
    if (list)
        ht_syscall(SYS_munmap, list, sizeof *list);
    list = NULL;
}

// The child reads the padding, since no other thread can unmap it there. A block that has no home keeps its address.
static void move_to_homes(void) {
    struct ht_probe probe = {0};
    for (struct ht_ledger_inherited *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (entry->kind != MAY_BE_PADDED)
            continue;
        entry->kind = HT_INHERITED_BLOCK;
        const uintptr_t *word = (const uintptr_t *)(entry->address + HT_HOME_OFFSET);
        uintptr_t home = ht_probe_reads(&probe, word, sizeof *word) ? *word ^ ht_hash_mix(entry->address) : 0;
        entry->address = home && home < HT_USER_ADDRESS_LIMIT ? home : entry->address;
    }
}

void ht_forked_blocks_adopt(void) {
    size_t bytes = list ? list->count * sizeof *list->entries : 0;
    // The list must not crowd the child's own stacks out of a small ledger.
    if (bytes && bytes <= ht_settings.max_ledger_bytes / 16 && ht_agent.level && ht_lock()) {
        uint32_t id = ht_ledger_take_record(bytes, HT_ROOM_NEW_STACK);
        if (id) {
            move_to_homes();
            memcpy(ht_ledger_record(id), list->entries, bytes);
            ht_ledger.header->inherited_count = (uint32_t)list->count;
            ht_ledger.header->parent_ledger_id = list->ledger_id;
            ht_release(ht_ledger.header->inherited, id); // With the acquire in ht_inherited_read: the list is whole.
        }
        ht_unlock();
    }
    ht_forked_blocks_drop();
}
