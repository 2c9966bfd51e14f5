// Counts blocks in the ledger's rows. The caller is inside the gate, and keeps the peak in step.
#pragma once

#include "agent/core/index.h"
#include "agent/store/peak.h"
#include "base/hash.h"
#include "ledger/row_counts.h"

extern HT_HIDDEN struct ht_index ht_row_index;
extern HT_HIDDEN uint32_t ht_highest_row_node; // No row's key has a higher one. Changed under the lock.

bool ht_rows_start(void);

// Zeroes the counts of all rows, and what is kept beside them. Needs the gate closed.
void ht_rows_reset(void);

// Needs the lock. A remote row is given with the key of the row whose blocks it frees.
void ht_rows_visit(void visit(void *context, union ht_row_key key, const struct ht_ledger_row *row), void *context);

HT_INLINE union ht_row_key ht_row_key(uint32_t node, uint16_t slot, enum ht_allocator allocator, uint8_t size_class) {
    // Built in a register: storing the fields one by one would stall the load of the word.
    return (union ht_row_key){.word =
                                  node | (uint64_t)slot << 32 | (uint64_t)allocator << 48 | (uint64_t)size_class << 56};
}

HT_INLINE bool ht_row_matches(uint32_t id, const void *key) {
    return ht_ledger_row(id)->key.word == *(const uint64_t *)key;
}

// Returns 0 if there is none, which for a new stack needs no search. Without the lock it may miss one.
HT_INLINE uint32_t ht_row_find(union ht_row_key key) {
    return key.node <= ht_load(ht_highest_row_node)
               ? ht_index_find(&ht_row_index, ht_hash_word(key.word), ht_row_matches, &key.word)
               : 0;
}

uint32_t ht_row_create(union ht_row_key key);

// Returns 0 only if recording has been abandoned.
HT_INLINE uint32_t ht_row_for(union ht_row_key key) {
    uint32_t id = ht_row_find(key);
    return ht_likely(id) ? id : ht_row_create(key);
}

HT_INLINE void ht_row_mark_dirty(uint32_t id) {
    // Testing first keeps the map's cache lines shared. The recorder reads a group once more after it has cleared the
    // byte, in case this load overtook the stores to the row.
    uint8_t *dirty = &ht_ledger.header->dirty[id / HT_IDS_PER_GROUP];
    if (ht_unlikely(!ht_load(*dirty)))
        ht_release(*dirty, 1); // With the recorder's acquires in recorder/ledger/rows.c.
}

HT_INLINE void ht_row_change_live(struct ht_ledger_row *row, int64_t bytes, int64_t blocks) {
    ht_row_change_alone(row, ht_peak_epoch(), bytes, blocks);
}

// The row is the calling thread's own.
HT_INLINE void ht_row_add(uint32_t id, struct ht_tally weight) {
    struct ht_ledger_row *row = ht_ledger_row(id);
    ht_add_alone(&row->total.bytes, weight.bytes);
    ht_add_alone(&row->total.blocks, weight.blocks);
    ht_row_change_live(row, weight.bytes, weight.blocks);
    ht_row_mark_dirty(id);
}

void ht_row_change_remotely(uint32_t id, struct ht_tally change);

// Changes the live tally of any thread's row. `own_slot` is the calling thread's.
HT_INLINE void ht_row_change(uint16_t own_slot, uint32_t id, struct ht_tally change) {
    struct ht_ledger_row *row = ht_ledger_row(id);
    if (ht_unlikely(row->key.slot != own_slot)) {
        ht_row_change_remotely(id, change);
        return;
    }
    ht_row_change_live(row, change.bytes, change.blocks);
    ht_row_mark_dirty(id);
}

// Writes down what each row holds now as the process's end, or withdraws that.
void ht_rows_mark_end(void);
void ht_rows_unmark_end(void);
