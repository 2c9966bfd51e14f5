#include "agent/core/word_table.h"

#include "agent/core/pages.h"
#include "base/hash.h"

enum { FIRST_CAPACITY = 128 };

static uint64_t *key_at(const struct ht_word_table *table, size_t at) {
    return ht_word_table_at(table, at & (table->capacity - 1));
}

// The record with this key, or the empty place where it belongs.
static uint64_t *probe(const struct ht_word_table *table, uint64_t key) {
    size_t at = ht_hash_mix(key);
    while (*key_at(table, at) && *key_at(table, at) != key)
        at++;
    return key_at(table, at);
}

void *ht_word_table_find(const struct ht_word_table *table, uint64_t key) {
    uint64_t *record = table->count ? probe(table, key) : NULL;
    return record && *record ? record : NULL;
}

static bool grow(struct ht_word_table *table) {
    struct ht_word_table grown = {table->record_size, .count = table->count,
                                  ht_max(2 * table->capacity, FIRST_CAPACITY)};
    grown.records = ht_pages_map_scratch(grown.capacity * grown.record_size);
    if (!grown.records)
        return false;
    for (size_t at = 0; at < table->capacity; at++)
        if (*key_at(table, at))
            memcpy(probe(&grown, *key_at(table, at)), key_at(table, at), table->record_size);
    ht_word_table_clear(table);
    *table = grown;
    return true;
}

void *ht_word_table_insert(struct ht_word_table *table, uint64_t key) {
    HT_ASSERT(key);
    if (table->count >= table->capacity / 4 * 3 && !grow(table))
        return NULL;
    uint64_t *record = probe(table, key);
    table->count += !*record;
    *record = key;
    return record;
}

// Each later record of the run moves into the gap, unless that is before its own place.
void ht_word_table_remove(struct ht_word_table *table, void *record) {
    size_t gap = (size_t)((char *)record - table->records) / table->record_size, mask = table->capacity - 1;
    for (size_t at = gap + 1; *key_at(table, at); at++) {
        if (((at - ht_hash_mix(*key_at(table, at))) & mask) >= at - gap) {
            memcpy(key_at(table, gap), key_at(table, at), table->record_size);
            gap = at;
        }
    }
    memset(key_at(table, gap), 0, table->record_size);
    table->count--;
}

void ht_word_table_clear(struct ht_word_table *table) {
    ht_pages_unmap_scratch(table->records, table->capacity * table->record_size);
    *table = (struct ht_word_table){table->record_size};
}
