// A hash table of records that each start with a 64-bit key, which is not 0. It is for use under a lock, and gives its
// memory back. Set `record_size`, and leave the rest zero.
#pragma once

#include "base/compiler.h"

struct ht_word_table {
    size_t record_size;
    char *records;
    size_t count, capacity;
};

// NULL if the key is absent.
void *ht_word_table_find(const struct ht_word_table *table, uint64_t key);

// Adds a zeroed record if the key is absent, which moves the others. NULL if there is no memory for that.
void *ht_word_table_insert(struct ht_word_table *table, uint64_t key);

// Moves other records.
void ht_word_table_remove(struct ht_word_table *table, void *record);

void ht_word_table_clear(struct ht_word_table *table);

// For `at` below the capacity. Its key is 0 if the place is empty.
static inline void *ht_word_table_at(const struct ht_word_table *table, size_t at) {
    return table->records + at * table->record_size;
}
