#include "agent/count/shadow.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/state.h"
#include "agent/core/system.h"
#include "base/hash.h"

_Static_assert(2 * HT_LEDGER_MAX_BYTES / sizeof(struct ht_ledger_row) <= (uint64_t)1 << (32 - HT_SHADOW_SIZE_BITS),
               "every row's id fits in an entry");

HT_HOT struct ht_shadow_leaf *ht_shadow_leaves;

// Under the lock.
static size_t leaf_count;
static uint32_t *newest_entries;

// One spare entry, for the size of a block that starts in the last.
#define LEAF_BYTES ((((size_t)1 << HT_SHADOW_LEAF_BITS) / HT_SHADOW_GRANULE + 1) * sizeof(uint32_t))

// After a leaf's entries comes a pointer to the entries of the leaf that was made before it.
static uint32_t **link_of(uint32_t *entries) {
    return (uint32_t **)((char *)entries + ht_round_up(LEAF_BYTES, sizeof entries));
}

void ht_shadow_start(void) {
    newest_entries = NULL;
    leaf_count = 0;
    ht_shadow_leaves = NULL;
}

bool ht_shadow_require(void) {
    if (!ht_shadow_leaves)
        ht_shadow_leaves = ht_pages_take_returnable(HT_SHADOW_LEAVES * sizeof *ht_shadow_leaves);
    return ht_shadow_leaves;
}

void ht_shadow_clear(void) {
    for (uint32_t *entries = newest_entries; entries; entries = *link_of(entries))
        ht_pages_clear(entries, LEAF_BYTES);
}

// The leaf with this key, or the empty slot where it belongs. Odd multiples of 8 keep out of the others' way.
static struct ht_shadow_leaf *probe(uintptr_t key, bool *found) {
    for (size_t at = key + (key >> 63) * (HT_SHADOW_LEAVES / 2);; at += HT_SHADOW_LEAVES / 4 + 1) {
        struct ht_shadow_leaf *leaf = &ht_shadow_leaves[at % HT_SHADOW_LEAVES];
        uintptr_t held = ht_acquire(leaf->key);
        *found = held == key;
        if (*found || !held)
            return leaf;
    }
}

HT_NOINLINE uint32_t *ht_shadow_find_leaf(uintptr_t key, bool create) {
    bool found;
    struct ht_shadow_leaf *leaf = probe(key, &found);
    if (found || !create || !ht_lock())
        return found ? leaf->entries : NULL;
    leaf = probe(key, &found);
    if (!found && leaf_count == HT_SHADOW_LEAVES - 1) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
    } else if (!found) {
        leaf->entries = ht_pages_take_returnable(LEAF_BYTES + 2 * sizeof leaf->entries);
        if (leaf->entries) {
            *link_of(leaf->entries) = newest_entries;
            newest_entries = leaf->entries;
            leaf_count++;
            ht_release(leaf->key, key);
        }
    }
    uint32_t *entries = leaf->entries;
    ht_unlock();
    return entries;
}

static void sample_leaf(const struct ht_shadow_leaf *leaf, uintptr_t key, size_t stride,
                        void visit(void *context, uintptr_t address, size_t size, uint32_t row), void *context) {
    enum { ENTRIES = ((size_t)1 << HT_SHADOW_LEAF_BITS) / HT_SHADOW_GRANULE };
    const uintptr_t start = ht_shadow_key_address(key);
    const uintptr_t entries = (uintptr_t)leaf->entries, end = entries + ENTRIES * sizeof *leaf->entries;
    const uintptr_t first_page = entries & -ht_page_size();
    // Reading a page that was never written would cost a fault.
    uint8_t is_resident[LEAF_BYTES / HT_LEAST_PAGE_BYTES + 2] = {0};
    if (ht_syscall(SYS_mincore, first_page, end - first_page, is_resident))
        return;
    for (uintptr_t page = first_page; page < end; page += ht_page_size()) {
        if (!(is_resident[(page - first_page) / ht_page_size()] & 1) || ht_hash_mix(page) % stride)
            continue;
        const uint32_t *last = (const uint32_t *)ht_min(page + ht_page_size(), end);
        for (const uint32_t *entry = (const uint32_t *)ht_max(page, entries); entry < last; entry++) {
            if (!(ht_load(*entry) & HT_SHADOW_SIZE_FOLLOWS))
                continue;
            size_t size;
            uint32_t copy[] = {ht_load(entry[0]), ht_load(entry[1])}, row = ht_shadow_get(copy, &size);
            if (ht_shadow_holds_block(copy) && size <= HT_SHADOW_MAX_SIZE)
                visit(context, start + (size_t)(entry - leaf->entries) * HT_SHADOW_GRANULE, size, row);
        }
    }
}

void ht_shadow_sample(size_t stride, void visit(void *context, uintptr_t address, size_t size, uint32_t row),
                      void *context) {
    for (size_t i = 0; ht_shadow_leaves && i < HT_SHADOW_LEAVES; i++) {
        uintptr_t key = ht_acquire(ht_shadow_leaves[i].key); // With the release in ht_shadow_find_leaf.
        if (key)
            sample_leaf(&ht_shadow_leaves[i], key, stride, visit, context);
    }
}
