#include "profile/leaks/row_sets.h"

#include "base/map.h"

ht_row_sets ht_row_set_divide(struct ht_row_set set, uint64_t key_of(void *context, uint32_t row), void *context) {
    ht_auto_map struct ht_map part_ids = {0};
    ht_auto_free struct placing {
        uint32_t row, part;
    } *placings = ht_new(struct placing, set.count);
    ht_row_sets parts = {0};
    ht_vector_reserve(&parts, 1);
    for (size_t i = 0; i < set.count; i++) {
        uint32_t *id = ht_map_insert(&part_ids, key_of(context, set.rows[i]));
        if (!*id)
            *id = (uint32_t)ht_vector_push(&parts, (struct ht_row_set){0}) + 1;
        parts.items[*id - 1].count++;
        placings[i] = (struct placing){set.rows[i], *id - 1};
    }
    uint32_t *next = set.rows;
    ht_vector_each (part, &parts) {
        part->rows = next;
        next += part->count;
        part->count = 0;
    }
    for (size_t i = 0; i < set.count; i++) {
        struct ht_row_set *part = &parts.items[placings[i].part];
        part->rows[part->count++] = placings[i].row;
    }
    return parts;
}
