// The kinds are kept apart, so that opening or closing a reservation visits only what changes.
// Each is a treap: ordered by start, and a heap by the hash of the start, which keeps it balanced in any order of
// arrival.
#include "agent/count/ranges.h"

#include "agent/core/pages.h"
#include "agent/store/large_blocks.h"
#include "base/hash.h"

static struct ht_range *roots[HT_RANGE_KIND_COUNT], *unused; // The unused are linked through `lower`.

void ht_ranges_start(void) {
    memset((void *)roots, 0, sizeof roots);
    unused = NULL;
}

static uint64_t rank(const struct ht_range *range) {
    return ht_hash_mix(range->start);
}

static struct ht_range **toward(struct ht_range *range, uintptr_t start) {
    return start < range->start ? &range->lower : &range->higher;
}

struct ht_range *ht_range_from(uintptr_t address, enum ht_range_kind kind) {
    struct ht_range *best = NULL;
    for (struct ht_range *range = roots[kind]; range; range = range->end > address ? range->lower : range->higher)
        best = range->end > address ? range : best;
    return best;
}

static void publish(const struct ht_range *range) {
    if (range->kind == HT_RANGE_HEAP && range->block.row)
        ht_large_block_publish(range->start, range->end - range->start, range->block.row);
    else if (range->kind == HT_RANGE_LABEL)
        ht_large_block_publish(range->start + HT_LABEL_TAG, range->end - range->start, range->node);
}

static void withdraw(const struct ht_range *range) {
    if (range->kind == HT_RANGE_HEAP && range->block.row)
        ht_large_block_withdraw(range->start);
    else if (range->kind == HT_RANGE_LABEL)
        ht_large_block_withdraw(range->start + HT_LABEL_TAG);
}

void ht_range_shorten(struct ht_range *range, uintptr_t end) {
    withdraw(range);
    range->end = end;
    publish(range);
}

bool ht_range_insert(const struct ht_range *model) {
    uintptr_t start = model->start;
    struct ht_range *range = unused ? unused : ht_pages_take(sizeof *range);
    if (!range)
        return false;
    unused = range->lower;
    *range = *model;

    struct ht_range **link = &roots[range->kind], **lower = &range->lower, **higher = &range->higher;
    while (*link && rank(*link) > rank(range))
        link = toward(*link, start);
    // What was in its place is split between its two sides.
    for (struct ht_range *rest = *link; rest;) {
        struct ht_range ***side = rest->start < start ? &lower : &higher;
        **side = rest;
        *side = toward(rest, start);
        rest = **side;
    }
    *lower = *higher = NULL;
    *link = range;
    publish(range);
    return true;
}

void ht_range_remove(struct ht_range *range) {
    struct ht_range **link = &roots[range->kind], *lower = range->lower, *higher = range->higher;
    withdraw(range);
    while (*link != range)
        link = toward(*link, range->start);
    // Its two sides are zipped together in its place.
    while (lower && higher) {
        struct ht_range **side = rank(lower) > rank(higher) ? &lower : &higher;
        *link = *side;
        link = toward(*side, range->start);
        *side = *link;
    }
    *link = lower ? lower : higher;
    range->lower = unused;
    unused = range;
}

void ht_ranges_forget(void) {
    for (size_t i = 0; i < HT_COUNT(roots); i++)
        while (roots[i])
            ht_range_remove(roots[i]);
}

void ht_ranges_forget_rows(void) {
    for (struct ht_range *range = ht_range_from(0, HT_RANGE_HEAP); range;
         range = ht_range_from(range->end, HT_RANGE_HEAP))
        range->block.row = 0;
}
