// The tree of paths, such as `CACHE[*].items`, into which the graph's nodes are folded.
// Invariant: without the edges that lead to a path, its nodes and those of all paths under it would be unreachable,
// once the calls that have been passed them have returned.
#pragma once

#include "capture/snapshot_records.h"
#include "holders/graph_reader.h"

// Where a path starts, the most telling first.
enum ht_path_source {
    HT_FROM_OWN_NAME,
    HT_FROM_LIBRARY,
    HT_FROM_RUNTIME,
    // A library's running function, or native code, has the object or a collection of it at hand. That passes with the
    // call, so it is not named beside the user's own name.
    HT_FROM_CALL,
};

// Path 0 is the top. A parent and a sharer have lower ids than the paths that name them.
struct ht_path {
    uint32_t parent, label;
    uint32_t type;    // Of the first node that it led to.
    uint32_t sharers; // A set, if the path is shared.
    uint8_t kind;     // enum ht_holder_kind
    uint8_t depth;
    uint8_t source; // enum ht_path_source
    bool repeats;
};

// A set of paths of which none is under another, the most telling first. Set 0 is empty.
struct ht_sharers {
    uint32_t paths[HT_MOST_SHARERS];
    uint16_t has_more, has_more_calls;
};

struct ht_paths {
    const struct ht_graph *graph;
    HT_VECTOR(struct ht_path) all;
    HT_VECTOR(struct ht_sharers) sets;
    struct ht_map steps, children, set_ids, unions, shared;
};

void ht_paths_init(struct ht_paths *paths, const struct ht_graph *graph);
void ht_paths_deinit(struct ht_paths *paths);

// Where an edge from a node of the path `from` to a node of `type` leads. That is `from` if the edge adds nothing or
// the tree is full, and an earlier step of `from` if the structure is recursive.
uint32_t ht_path_step(struct ht_paths *paths, uint32_t from, uint32_t label, uint32_t type);

// A node of `type` somewhere under `from`.
uint32_t ht_path_within_of(struct ht_paths *paths, uint32_t from, uint32_t type);

// The part of the garbage that is in cycles.
uint32_t ht_path_of_cycles(struct ht_paths *paths, uint32_t garbage);

// Of its last step. It may be empty.
static inline const char *ht_path_name(const struct ht_paths *paths, uint32_t path) {
    return ht_dictionary_text(&paths->graph->texts, paths->graph->labels.items[paths->all.items[path].label].name);
}

bool ht_path_is_more_telling(const struct ht_paths *paths, uint32_t path, uint32_t other);

uint32_t ht_sharers_of_one(struct ht_paths *paths, uint32_t path);
uint32_t ht_sharers_union(struct ht_paths *paths, uint32_t set, uint32_t other);

// The path of what a set holds together, under that of their dominator. For a set of one, that one.
uint32_t ht_path_shared_by(struct ht_paths *paths, uint32_t dominator, uint32_t set, uint32_t type);
