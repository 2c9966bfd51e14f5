// Checks a graph (ledger/graph.h), and reads its texts, types and labels. A node gets one word. Its size, the edges and
// the samples stay in the stream, which is read again for each, since a copy would take more memory than all else.
#pragma once

#include "base/bytes.h"
#include "base/dictionary.h"
#include "base/error.h"
#include "capture/snapshot_records.h"
#include "ledger/graph.h"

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

// A node's word has its type, and these.
#define HT_NODE_TYPE_MASK ((1U << HT_GRAPH_ID_BITS) - 1)
enum {
    HT_NODE_HAS_REFERRER = 1 << HT_GRAPH_ID_BITS,
    HT_NODE_HAS_MORE_REFERRERS = HT_NODE_HAS_REFERRER << 1,
    HT_NODE_REFERS = HT_NODE_HAS_REFERRER << 2,
    HT_NODE_IS_MODULE = HT_NODE_HAS_REFERRER << 3,
};

struct ht_graph {
    struct ht_cursor stream;
    struct ht_dictionary texts;
    HT_VECTOR(struct ht_graph_type) types;
    HT_VECTOR(struct ht_edge_label) labels; // Distinct, whatever their lines.
    ht_ids label_ids;                       // For each label of the stream.
    ht_ids nodes;                           // Each node's word. The later steps reuse it.
    uint64_t unseen_bytes, flags;
};

// Native labels get their names from the files under `root`: see symbols/regular_file.h. Deinit it after a failure too.
bool ht_graph_init(struct ht_graph *graph, const void *bytes, size_t size, int root, struct ht_error *error);
void ht_graph_deinit(struct ht_graph *graph);

// Returns the record's kind, or 0 at the end and for what is no record. Once the graph is checked, the nodes, types and
// labels in it exist, and the sums of all counts and of all bytes are below 2^62.
HT_INLINE uint64_t ht_graph_read(struct ht_cursor *stream, uint64_t *fields, struct ht_cursor *text) {
    uint64_t kind = ht_get_varint(stream);
    unsigned count = ht_graph_field_count(kind);
    if (kind == HT_GRAPH_TEXT)
        *text = ht_get_run(stream);
    else
        for (unsigned i = 0; i < count; i++)
            fields[i] = ht_get_varint(stream);
    return count && !stream->overran ? kind : 0;
}

// Finds the next record of that kind, in a copy of the graph's `stream`.
HT_INLINE bool ht_graph_next(struct ht_cursor *stream, enum ht_graph_record kind, uint64_t *fields) {
    struct ht_cursor text;
    for (uint64_t found; (found = ht_graph_read(stream, fields, &text));)
        if (found == kind)
            return true;
    return false;
}

// Whether the fields of an edge lead from the root to a module.
static inline bool ht_graph_edge_is_import(const struct ht_graph *graph, const uint64_t *fields) {
    return fields[0] == HT_GRAPH_HELD &&
           graph->labels.items[graph->label_ids.items[fields[2]]].kind == HT_HOLDER_MODULE;
}
