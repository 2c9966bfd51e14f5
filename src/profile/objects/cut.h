// Cuts a tree of holders into the disjoint rows that a programmer would act on.
//
// A row is all that its head keeps alive, short of other rows. An object's large attributes are rows of their own,
// since each can be dropped alone. A collection is one row however its items are made up, since it is the collection
// that has to be bounded. A row's tail is the path under the head through which most of it is held.
#pragma once

#include "profile/objects/holdings.h"

struct ht_held_line {
    const struct ht_places *places;
    uint32_t place; // The owner of the stacks.
    int64_t bytes;
};

// Types and lines are sorted as rows are: by the size of their bytes, whatever the sign.
struct ht_holder_row {
    uint32_t head, tail;
    bool is_rest; // Other rows have been cut from under the tail.
    struct ht_held held;
    ht_held_types types;
    HT_VECTOR(struct ht_held_line) lines;
};

typedef HT_VECTOR(struct ht_holder_row) ht_holder_rows;

struct ht_holder_cut {
    struct ht_holdings holdings;
    ht_holder_rows rows;   // With the garbage and the lost, if there are any.
    uint32_t *row_indexes; // For each holding.
    struct ht_held total;
    ht_held_types types, cycle_types;
};

// As ht_holdings_init.
void ht_holder_cut_init(struct ht_holder_cut *cut, struct ht_snapshot_source source, struct ht_snapshot_source old);
void ht_holder_cut_deinit(struct ht_holder_cut *cut);

static inline enum ht_holder_kind ht_holder_row_kind(const struct ht_holder_cut *cut, const struct ht_holder_row *row) {
    return cut->holdings.all.items[row->head].kind;
}

// Whether a holding is within a row, or within a part of one.
bool ht_holder_row_has(const struct ht_holder_cut *cut, const struct ht_holder_row *row, uint32_t holding);

// The largest paths that go on from the tail of a row, or of such a part, each as a row of its own. Free them with
// ht_holder_rows_free.
ht_holder_rows ht_holder_parts(const struct ht_holder_cut *cut, const struct ht_holder_row *row);
void ht_holder_rows_free(ht_holder_rows *rows);

// For each row, how much of it the marked nodes allocated. The caller frees it.
int64_t *ht_held_of_stacks(const struct ht_holder_cut *cut, const bool *is_wanted);

// The row of the garbage or of the lost. One that is empty if there is none.
const struct ht_holder_row *ht_holder_row_of_kind(const struct ht_holder_cut *cut, enum ht_holder_kind kind);
