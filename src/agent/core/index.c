#include "agent/core/index.h"

#include "agent/core/pages.h"

enum { FIRST_CAPACITY = 512, QUADRUPLE_BELOW = 128 << 10 };

static size_t table_bytes(size_t capacity) {
    return sizeof(struct ht_index_table) + capacity * sizeof(uint32_t);
}

static struct ht_index_table *new_table(size_t capacity) {
    struct ht_index_table *table = ht_pages_take_dense(table_bytes(capacity));
    if (table)
        table->mask = capacity - 1;
    return table;
}

bool ht_index_init(struct ht_index *index) {
    *index = (struct ht_index){.table = new_table(FIRST_CAPACITY)};
    return index->table;
}

static void place(struct ht_index_table *table, uint32_t id, uint64_t hash) {
    size_t at = ht_index_home(hash, table->mask);
    while (table->ids[at & table->mask])
        at++;
    // Release, with the acquire in ht_index_find: whoever sees the id sees the record.
    ht_release(table->ids[at & table->mask], id);
}

void ht_index_add(struct ht_index *index, uint32_t id, uint64_t hash_of(uint32_t id)) {
    HT_ASSERT(id);
    struct ht_index_table *old = index->table;
    size_t capacity = old->mask + 1;
    if (index->count >= capacity / 2) {
        struct ht_index_table *grown = new_table(capacity * (capacity < QUADRUPLE_BELOW ? 4 : 2));
        if (!grown)
            return;
        for (size_t at = 0; at < capacity; at++)
            if (old->ids[at])
                place(grown, old->ids[at], hash_of(old->ids[at]));
        ht_release(index->table, grown); // With the acquire in ht_index_find: the table is filled.
        ht_pages_discard(old, table_bytes(capacity));
    }
    place(index->table, id, hash_of(id));
    index->count++;
}
