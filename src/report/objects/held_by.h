// Who holds what some stacks allocated, for the reports that list lines.
#pragma once

#include "profile/stacks.h"
#include "report/encoding/json.h"
#include "report/text/screen.h"

enum { HT_MOST_HELD_BY = 3 };

// The holders that have a tenth of it or more, the largest first. There are none if no snapshot has those stacks.
struct ht_held_by {
    struct {
        char *path;
        int64_t bytes;
        bool is_held; // It is neither garbage nor lost.
    } rows[HT_MOST_HELD_BY];
    size_t count;
    int64_t bytes; // Of all its holders.
};

// `is_wanted` is by node. With the snapshot 0 it takes the one that has the most of those stacks, of the process `pid`
// unless that is 0.
struct ht_held_by ht_held_by_of(const struct ht_stacks *stacks, const bool *is_wanted, uint32_t snapshot, uint32_t pid);
void ht_held_by_free(struct ht_held_by *held_by);

#define HT_AUTO_HELD_BY __attribute__((cleanup(ht_held_by_free)))

// A line for each: "held by CACHE[*]".
void ht_show_held_by(struct ht_screen *screen, const struct ht_held_by *held_by, size_t indent);

// The key `held_by`.
void ht_json_held_by(struct ht_json *json, const struct ht_held_by *held_by);
