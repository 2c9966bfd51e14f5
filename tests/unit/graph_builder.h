// Writes graphs as a snapshot's clone does, for tests and for the fuzzer's first inputs.
#pragma once

#include "base/bytes.h"
#include "ledger/graph.h"

struct builder {
    ht_buffer stream;
    uint32_t texts, types, labels, nodes;
};

static inline void put_record(struct builder *builder, enum ht_graph_record kind, const uint64_t *fields) {
    ht_put_varint(&builder->stream, kind);
    for (unsigned i = 0; i < ht_graph_field_count(kind); i++)
        ht_put_varint(&builder->stream, fields[i]);
}

#define PUT(builder, kind, ...) put_record(builder, kind, (uint64_t[HT_GRAPH_MOST_FIELDS]){__VA_ARGS__})

static inline uint32_t add_text(struct builder *builder, const char *text) {
    if (!text)
        return 0;
    ht_put_varint(&builder->stream, HT_GRAPH_TEXT);
    ht_put_run(&builder->stream, text, strlen(text));
    return ++builder->texts;
}

static inline uint32_t add_type(struct builder *builder, const char *name) {
    PUT(builder, HT_GRAPH_TYPE, name ? HT_GRAPH_PYTHON : HT_GRAPH_NATIVE, add_text(builder, name));
    return ++builder->types;
}

static inline uint32_t add_label(struct builder *builder, enum ht_graph_label kind, const char *name,
                                 const char *function, const char *file) {
    uint32_t name_id = add_text(builder, name), function_id = add_text(builder, function);
    PUT(builder, HT_GRAPH_LABEL, kind, name_id, function_id, add_text(builder, file), function ? 7 : 0);
    return ++builder->labels;
}

static inline void add_edge(struct builder *builder, uint32_t from, uint32_t to, uint32_t label) {
    PUT(builder, HT_GRAPH_EDGE, from, to, label);
}

static inline uint32_t add_node(struct builder *builder, uint32_t from, uint32_t label, uint32_t type, uint64_t bytes) {
    uint32_t node = HT_GRAPH_FIRST_NODE + builder->nodes++;
    PUT(builder, HT_GRAPH_NODE, node, type, 1, bytes);
    add_edge(builder, from, node, label);
    return node;
}

static inline void end_graph(struct builder *builder) {
    PUT(builder, HT_GRAPH_END, HT_GRAPH_FIRST_NODE + builder->nodes, 0, HT_GRAPH_HAS_PYTHON);
}
