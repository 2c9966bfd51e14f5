#include "symbols/code_ranges.h"

#include "base/search.h"

void ht_code_ranges_add(ht_code_ranges *ranges, uint64_t low, uint64_t high, uint64_t value) {
    if (ht_is_kept_code(low, high))
        ht_vector_push(ranges, (struct ht_code_range){.low = low, .high = high, .value = value});
}

// Among ranges that are equal, as when a linker keeps one of several copies of a function, a search meets the first.
static int by_falling_value(const void *a, const void *b) {
    return ht_order(((const struct ht_code_range *)b)->value, ((const struct ht_code_range *)a)->value);
}

// A radix sort, with one pass for each digit in which the starts differ. For a symbol table that is several times
// faster than qsort.
static void sort_by_start(ht_code_ranges *ranges) {
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
    ht_auto_vector ht_code_ranges spare = {0};
    ht_vector_reserve(&spare, ranges->count);
    spare.count = ranges->count;
    uint64_t differing = 0;
    ht_vector_each (range, ranges)
        differing |= range->low ^ ranges->items[0].low;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        size_t offsets[DIGITS + 1] = {0};
        ht_vector_each (range, ranges)
            offsets[(range->low >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            offsets[digit] += offsets[digit - 1];
        ht_vector_each (range, ranges)
            spare.items[offsets[(range->low >> shift) % DIGITS]++] = *range;
        ht_code_ranges sorted = spare;
        spare = *ranges;
        *ranges = sorted;
    }
}

void ht_code_ranges_sort(ht_code_ranges *ranges) {
    sort_by_start(ranges);
    for (size_t first = 0, end = 1; end <= ranges->count; end++) {
        if (end < ranges->count && ranges->items[end].low == ranges->items[first].low)
            continue;
        if (end - first > 1)
            qsort(ranges->items + first, end - first, sizeof *ranges->items, by_falling_value);
        first = end;
    }
    uint64_t reach = 0;
    ht_vector_each (range, ranges)
        range->reach = reach = ht_max(reach, range->high);
}

const struct ht_code_range *ht_code_ranges_find(const ht_code_ranges *ranges, uint64_t address) {
    const struct ht_code_range *items = ranges->items;
    size_t end = ht_first_where(at, 0, ranges->count, items[at].low > address);
    for (; end && items[end - 1].reach > address; end--)
        if (items[end - 1].high > address)
            return &items[end - 1];
    return NULL;
}
