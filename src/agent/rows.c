#include "agent/rows.h"

#include "agent/stack_table.h"
#include "agent/system.h"

struct ht_index ht_row_index;

static bool end_was_marked;

bool ht_rows_start(void) {
    end_was_marked = false;
    return ht_index_init(&ht_row_index);
}

static uint64_t row_hash(uint32_t id) {
    return ht_hash_word(ht_ledger_row(id)->key.word);
}

static uint32_t find_or_add(union ht_row_key key, enum ht_claim claim) {
    uint32_t id = ht_index_find(&ht_row_index, ht_hash_word(key.word), ht_row_matches, &key.word);
    if (id)
        return id;
    id = ht_ledger_take_row(claim);
    if (id) {
        ht_release(ht_ledger_row(id)->key.word, key.word);
        ht_row_mark_dirty(id); // So the recorder knows the row even if the process dies while counting in it.
        ht_index_add(&ht_row_index, id, row_hash);
    }
    return id;
}

static uint32_t fallback_row(uint16_t slot, bool sampled) {
    union ht_row_key key = {.node = ht_node_of_last_resort(), .slot = slot, .size_class = sampled};
    return find_or_add(key, HT_CLAIM_PROMISED);
}

HT_NOINLINE uint32_t ht_row_create(union ht_row_key key) {
    if (!ht_lock())
        return 0;
    enum ht_claim claim = ht_ledger_is_full() ? HT_CLAIM_FULL_STACK : HT_CLAIM_NEW_STACK;
    uint32_t id = find_or_add(key, key.slot == HT_SLOT_REMOTE ? HT_CLAIM_PROMISED : claim);
    if (!id && key.slot != HT_SLOT_REMOTE) {
        id = find_or_add(key, HT_CLAIM_FULL_STACK);
        id = id ? id : fallback_row(key.slot, key.size_class);
    }
    ht_unlock();
    return id;
}

void ht_row_change_remotely(struct ht_thread *thread, uint32_t id, struct ht_tally change) {
    uint32_t remote_id = ht_row_for((union ht_row_key){.node = id, .slot = HT_SLOT_REMOTE});
    if (!remote_id)
        return;
    if (change.bytes < 0 && thread)
        ht_peak_subtract(&thread->share, -change.bytes);
    else if (change.bytes < 0)
        ht_peak_subtract_directly(-change.bytes);

    struct ht_ledger_row *row = ht_ledger_row(remote_id);
    int64_t epoch = ht_peak_epoch(), seen = ht_acquire(row->epoch);
    if (seen < epoch) {
        // Nobody adds until the epoch is current, so the winner has read the tally as it was at the peak.
        struct ht_tally live = {ht_load(row->live.bytes), ht_load(row->live.blocks)};
        if (ht_compare_exchange(row->epoch, &seen, epoch)) {
            ht_store(row->saved.bytes, live.bytes);
            ht_store(row->saved.blocks, live.blocks);
        }
    }
    ht_add(row->live.bytes, change.bytes);
    ht_add(row->live.blocks, change.blocks);
    ht_row_mark_dirty(remote_id);

    if (change.bytes > 0 && thread)
        ht_peak_add(&thread->share, change.bytes);
    else if (change.bytes > 0)
        ht_peak_subtract_directly(-change.bytes);
}

static void write_end_entries(void) {
    uint32_t first = ht_ledger_take_record(ht_row_index.count * sizeof(struct ht_ledger_end_entry), HT_CLAIM_PROMISED);
    if (!first)
        return;
    struct ht_ledger_end_entry *entries = ht_ledger_record(first);
    const struct ht_index_table *table = ht_row_index.table;
    uint32_t count = 0;
    for (size_t at = 0; at <= table->mask; at++) {
        if (!table->ids[at])
            continue;
        const struct ht_ledger_row *row = ht_ledger_row(table->ids[at]);
        struct ht_tally live = {ht_load(row->live.bytes), ht_load(row->live.blocks)};
        if (!ht_tally_is_zero(live))
            entries[count++] = (struct ht_ledger_end_entry){table->ids[at], live};
    }
    ht_ledger.header->end_entry_count = count;
    ht_release(ht_ledger.header->end_entries, first);
}

void ht_rows_mark_end(void) {
    if (!ht_lock())
        return;
    // Room is promised for one set of entries. A program that finalizes Python again evidently outlives it.
    if (!end_was_marked)
        write_end_entries();
    end_was_marked = true;
    ht_unlock();
}

void ht_rows_unmark_end(void) {
    ht_release(ht_ledger.header->end_entries, 0);
}
