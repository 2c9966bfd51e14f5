// Who holds what some stacks allocated, for the reports that list lines.
#pragma once

#include "profile/query.h"
#include "report/encoding/json.h"
#include "report/text/screen.h"

enum { HT_MOST_HELD_BY = 3 };

// The holders that have over a twentieth of some memory, the largest first.
struct ht_held_by {
    struct {
        char *path;
        int64_t bytes;
        bool is_held; // It is neither garbage nor lost.
    } rows[HT_MOST_HELD_BY];
    size_t count;
    int64_t bytes; // Of all its holders.
};

// `is_wanted` is by node. It takes the snapshot that has the most of those stacks, of the process `pid` unless that is
// 0.
struct ht_held_by ht_held_by_of(const struct ht_stacks *stacks, const bool *is_wanted, uint32_t pid);

// Of all in a snapshot, which may be 0. The small holders are left out.
struct ht_held_by ht_largest_holders(const struct ht_stacks *stacks, uint32_t snapshot);
void ht_held_by_free(struct ht_held_by *held_by);

#define HT_AUTO_HELD_BY __attribute__((cleanup(ht_held_by_free)))

// Ends a line with "held by CACHE[*]".
void ht_show_holder(struct ht_screen *screen, const struct ht_held_by *held_by, size_t row, size_t indent);

// Such a line for each, with its share unless that is nearly all.
void ht_show_held_by(struct ht_screen *screen, const struct ht_held_by *held_by, size_t indent);

// For a capture without snapshots: a line with the command that takes them.
void ht_show_way_to_snapshots(struct ht_screen *screen, const struct ht_query *query);

// The key `held_by`.
void ht_json_held_by(struct ht_json *json, const struct ht_held_by *held_by);
