#include "agent/store/rows.h"

#include "agent/core/lock.h"
#include "agent/store/large_blocks.h"
#include "agent/store/stack_table.h"

struct ht_index ht_row_index;
uint32_t ht_highest_row_node;

static bool end_was_marked;

bool ht_rows_start(void) {
    end_was_marked = false;
    ht_highest_row_node = 0;
    ht_large_blocks_start();
    return ht_index_init(&ht_row_index, ht_ledger_id_limit());
}

static uint64_t row_hash(uint32_t id) {
    return ht_hash_word(ht_ledger_row(id)->key.word);
}

static void zero_row(__attribute__((unused)) void *context, uint32_t id) {
    *ht_ledger_row(id) = (struct ht_ledger_row){.key = ht_ledger_row(id)->key};
    *ht_row_temporary(ht_ledger.base, id) = (struct ht_tally){0};
}

void ht_rows_reset(void) {
    ht_index_visit(&ht_row_index, zero_row, NULL);
    ht_large_blocks_reset();
}

struct visitor {
    void (*visit)(void *context, union ht_row_key key, const struct ht_ledger_row *row);
    void *context;
};

static void visit_row(void *context, uint32_t id) {
    const struct visitor *visitor = context;
    const struct ht_ledger_row *row = ht_ledger_row(id);
    visitor->visit(visitor->context, row->key.slot == HT_SLOT_REMOTE ? ht_ledger_row(row->key.node)->key : row->key,
                   row);
}

void ht_rows_visit(void visit(void *context, union ht_row_key key, const struct ht_ledger_row *row), void *context) {
    ht_index_visit(&ht_row_index, visit_row, &(struct visitor){visit, context});
}

static uint32_t find_or_add(union ht_row_key key, enum ht_room kind) {
    uint32_t id = ht_row_find(key);
    if (id)
        return id;
    id = ht_ledger_take_row(key.slot, kind);
    if (id) {
        // Release, with the acquires in recorder/ledger/rows.c: the node is there.
        ht_release(ht_ledger_row(id)->key.word, key.word);
        ht_row_mark_dirty(id); // So the recorder knows the row even if the process dies while counting in it.
        ht_index_add(&ht_row_index, id, row_hash);
        ht_store(ht_highest_row_node, ht_max(ht_highest_row_node, key.node));
    }
    return id;
}

// The reserve goes to whole stacks at first, and then to ever shallower callers, of which there are few.
static uint32_t row_in_full_ledger(union ht_row_key key) {
    size_t depth = 0;
    for (uint32_t node = key.node; node; node = ht_node_parent(node))
        depth++;
    size_t affordable_depth = 1 + (size_t)(2 * ht_ledger_reserve_left() * (double)depth);
    uint32_t id = affordable_depth > depth ? find_or_add(key, HT_ROOM_FULL_STACK) : 0;
    for (uint32_t caller = key.node; !id && caller; caller = ht_node_parent(caller), depth--) {
        enum ht_room kind = depth <= affordable_depth ? HT_ROOM_FULL_STACK : HT_ROOM_NONE;
        key.node = ht_node_full_under(caller, kind);
        id = key.node ? find_or_add(key, kind) : 0;
    }
    key = (union ht_row_key){.node = ht_markers.full_node, .slot = key.slot, .size_class = key.size_class != 0};
    return id ? id : find_or_add(key, HT_ROOM_GUARANTEED);
}

HT_NOINLINE uint32_t ht_row_create(union ht_row_key key) {
    if (!ht_lock())
        return 0;
    bool is_guaranteed =
        key.slot == HT_SLOT_REMOTE || key.node == ht_markers.unsampled_node || key.node == ht_markers.off_node;
    uint32_t id = find_or_add(key, is_guaranteed ? HT_ROOM_GUARANTEED : HT_ROOM_NEW_STACK);
    if (!id && !is_guaranteed)
        id = row_in_full_ledger(key);
    ht_unlock();
    return id;
}

void ht_row_change_remotely(uint32_t id, struct ht_tally change) {
    uint32_t remote_id = ht_row_for((union ht_row_key){.node = id, .slot = HT_SLOT_REMOTE});
    if (!remote_id)
        return;
    ht_row_change_together(ht_ledger_row(remote_id), ht_peak_epoch(), change);
    ht_row_mark_dirty(remote_id);
}

// Overwrites the entry of an empty row with the next, which needs no branch.
static void add_end_entry(void *context, uint32_t id) {
    struct ht_ledger_end_entry **next = context;
    const struct ht_ledger_row *row = ht_ledger_row(id);
    struct ht_tally live = {ht_load(row->live.bytes), ht_load(row->live.blocks)};
    **next = (struct ht_ledger_end_entry){id, live};
    *next += (live.bytes | live.blocks) != 0;
}

static void write_end_entries(void) {
    uint32_t first = ht_ledger_take_record(ht_row_index.count * sizeof(struct ht_ledger_end_entry), HT_ROOM_GUARANTEED);
    if (!first)
        return;
    struct ht_ledger_end_entry *entries = ht_ledger_record(first), *next = entries;
    ht_index_visit(&ht_row_index, add_end_entry, (void *)&next);
    ht_ledger.header->end_entry_count = (uint32_t)(next - entries);
    // Release, with the acquire in recorder/ledger/rows.c: the entries and their count are there.
    ht_release(ht_ledger.header->end_entries, first);
}

void ht_rows_mark_end(void) {
    if (!ht_lock())
        return;
    // Room is guaranteed for one set of entries. A program that finalizes Python again evidently outlives it.
    if (!end_was_marked)
        write_end_entries();
    end_was_marked = true;
    ht_unlock();
}

void ht_rows_unmark_end(void) {
    ht_store(ht_ledger.header->end_entries, 0);
}
