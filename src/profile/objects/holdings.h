// The tree of holders of one snapshot, or the difference between those of two, which may be of different captures.
#pragma once

#include "profile/stacks.h"

struct ht_held {
    int64_t bytes, count;
    int64_t old_bytes, old_count; // In a difference, what has been subtracted.
};

static inline void ht_held_add(struct ht_held *sum, struct ht_held held) {
    *sum = (struct ht_held){ht_plus(sum->bytes, held.bytes), ht_plus(sum->count, held.count),
                            ht_plus(sum->old_bytes, held.old_bytes), ht_plus(sum->old_count, held.old_count)};
}

// As struct ht_holder. Its texts are in the dictionary.
struct ht_holding {
    uint32_t parent, kind;
    uint32_t name, function, file, line, type;
    uint32_t sharers[HT_MOST_SHARERS];
    bool has_more_sharers, repeats;
    struct ht_held own;
};

struct ht_held_type {
    uint32_t holding; // 0 for all together.
    uint32_t name, dtype, shape;
    struct ht_held held;
};

struct ht_held_stack {
    uint32_t holding, node;
    const struct ht_stacks *stacks;
    int64_t bytes;
};

typedef HT_VECTOR(struct ht_held_type) ht_held_types;

// Holding 0 is the top, and holds nothing itself. Parents and sharers come before those that name them.
struct ht_holdings {
    struct ht_dictionary texts;
    bool is_difference, has_python;
    HT_VECTOR(struct ht_holding) all;
    ht_held_types types;
    HT_VECTOR(struct ht_held_stack) stacks;
};

// A snapshot, with the stacks of its capture, which must outlive the holdings.
struct ht_snapshot_source {
    const struct ht_stacks *stacks;
    uint32_t id;
};

static inline const struct ht_snapshot *ht_source_snapshot(struct ht_snapshot_source source) {
    return &source.stacks->places.capture->snapshots.items[source.id];
}

// Subtracts `old` unless that is zeroed. What is shared then counts for its first sharer, so that a reference which
// comes or goes does not show as memory that moved.
void ht_holdings_init(struct ht_holdings *holdings, struct ht_snapshot_source source, struct ht_snapshot_source old);
void ht_holdings_deinit(struct ht_holdings *holdings);

static inline const char *ht_holdings_text(const struct ht_holdings *holdings, uint32_t text) {
    return ht_dictionary_text(&holdings->texts, text);
}

// Whether it is a module or a local of the user's.
bool ht_holding_is_own(const struct ht_holdings *holdings, const struct ht_holding *holding);

// Whether it is of arrays or tables, whose insides mean nothing to their users.
bool ht_holding_is_array(const struct ht_holdings *holdings, const struct ht_holding *holding);
