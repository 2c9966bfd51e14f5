#include "agent/core/index.h"

#include "agent/core/pages.h"

enum { FIRST_CAPACITY = 512, QUADRUPLE_BELOW = 128 << 10, BATCH = 16 };

static size_t table_bytes(size_t capacity) {
    return sizeof(struct ht_index_table) + capacity * sizeof(uint32_t);
}

static struct ht_index_table *new_table(size_t capacity) {
    struct ht_index_table *table = ht_pages_take_dense(table_bytes(capacity));
    if (table)
        table->mask = capacity - 1;
    return table;
}

bool ht_index_init(struct ht_index *index, uint32_t id_limit) {
    *index = (struct ht_index){.table = new_table(FIRST_CAPACITY), .id_bits = 32 - (unsigned)__builtin_clz(id_limit)};
    return index->table;
}

static void place(const struct ht_index *index, struct ht_index_table *table, uint32_t id, uint64_t hash) {
    size_t at = ht_index_home(hash, table->mask);
    while (table->entries[at & table->mask])
        at++;
    // Release, with the acquire in ht_index_find: whoever sees the id sees the record.
    ht_release(table->entries[at & table->mask], ht_index_tag(index, hash) | id);
}

// Collects the ids from entry `*at` on, until `ids` is full. A loop over them has no branch to mispredict, so the
// processor fetches many of their records at once.
static size_t next_ids(const struct ht_index *index, size_t *at, uint32_t ids[BATCH]) {
    const struct ht_index_table *table = index->table;
    size_t count = 0;
    for (; *at <= table->mask && count < BATCH; count += table->entries[(*at)++] != 0)
        ids[count] = table->entries[*at] % (1U << index->id_bits);
    return count;
}

static bool grow(struct ht_index *index, uint64_t hash_of(uint32_t id)) {
    struct ht_index_table *old = index->table;
    size_t capacity = old->mask + 1;
    struct ht_index_table *grown = new_table(capacity * (capacity < QUADRUPLE_BELOW ? 4 : 2));
    if (!grown)
        return false;
    uint32_t ids[BATCH];
    uint64_t hashes[BATCH];
    for (size_t at = 0, count; (count = next_ids(index, &at, ids));) {
        for (size_t i = 0; i < count; i++)
            hashes[i] = hash_of(ids[i]);
        for (size_t i = 0; i < count; i++)
            place(index, grown, ids[i], hashes[i]);
    }
    ht_release(index->table, grown); // With the acquire in ht_index_find: the table is filled.
    ht_pages_discard(old, table_bytes(capacity));
    return true;
}

void ht_index_add(struct ht_index *index, uint32_t id, uint64_t hash_of(uint32_t id)) {
    HT_ASSERT(id && !(id >> index->id_bits));
    if (index->count > index->table->mask / 4 * 3 && !grow(index, hash_of))
        return;
    if (index->waiting)
        place(index, index->table, index->waiting, index->waiting_hash);
    ht_release(index->waiting, id); // With the acquire in ht_index_find: whoever sees the id sees the record.
    index->waiting_hash = hash_of(id);
    __builtin_prefetch(&index->table->entries[ht_index_home(index->waiting_hash, index->table->mask)], 1);
    index->count++;
}

void ht_index_visit(const struct ht_index *index, void visit(void *context, uint32_t id), void *context) {
    uint32_t ids[BATCH];
    for (size_t at = 0, count; (count = next_ids(index, &at, ids));)
        for (size_t i = 0; i < count; i++)
            visit(context, ids[i]);
    if (index->waiting)
        visit(context, index->waiting);
}
