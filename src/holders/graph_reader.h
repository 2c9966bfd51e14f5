// Checks a graph (ledger/graph.h), and reads its texts, types and labels. Nodes, edges and samples stay in the stream,
// which is read again for each use, since a copy would take more memory than all else.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "ledger/graph.h"
#include "profile/dictionary.h"

// Types and labels are fewer, so that one of each and a path fit in a key.
enum { HT_GRAPH_ID_BITS = 22 };

struct ht_graph_type {
    uint32_t name, dtype, shape; // In `texts`.
    bool is_native;
};

struct ht_edge_label {
    uint32_t kind;                 // enum ht_holder_kind
    uint32_t name, function, file; // In `texts`.
    uint32_t line;
};

// The reader adds two labels, for edges from the first root to the others.
enum { HT_NO_LABEL, HT_GARBAGE_LABEL, HT_LOST_LABEL };

struct ht_graph {
    struct ht_cursor stream;
    struct ht_dictionary texts;
    HT_VECTOR(struct ht_graph_type) types;
    HT_VECTOR(struct ht_edge_label) labels; // Distinct, whatever their lines.
    ht_ids label_ids;                       // For each label of the stream.
    uint32_t node_count;
    uint64_t unseen_bytes, flags;
};

// Native labels get their names from the files under `root`: see symbols/regular_file.h. Deinit it after a failure too.
bool ht_graph_init(struct ht_graph *graph, const void *bytes, size_t size, int root, struct ht_error *error);
void ht_graph_deinit(struct ht_graph *graph);

// Finds the next record of that kind, in a copy of `stream`. Its nodes, types and labels exist, and the sums of all
// counts and of all bytes are below 2^62.
bool ht_graph_next(struct ht_cursor *stream, enum ht_graph_record kind, uint64_t fields[HT_GRAPH_MOST_FIELDS]);
