#include "holders/graph_reader.h"

#include "base/hash.h"
#include "holders/native_names.h"

#define MOST_IDS ((uint64_t)1 << HT_GRAPH_ID_BITS)
#define MOST_SUM ((uint64_t)1 << 62)

static const uint8_t holder_kinds[HT_LABEL_KIND_LIMIT] = {
    [HT_LABEL_MODULE] = HT_HOLDER_MODULE,
    [HT_LABEL_THREAD] = HT_HOLDER_THREAD,
    [HT_LABEL_INTERPRETER] = HT_HOLDER_INTERPRETER,
    [HT_LABEL_NATIVE_GLOBAL] = HT_HOLDER_NATIVE_GLOBAL,
    [HT_LABEL_NATIVE_STACK] = HT_HOLDER_NATIVE_STACK,
    [HT_LABEL_UNKNOWN] = HT_HOLDER_NATIVE_CODE,
    [HT_LABEL_LOCAL] = HT_HOLDER_LOCAL,
    [HT_LABEL_ATTRIBUTE] = HT_HOLDER_ATTRIBUTE,
    [HT_LABEL_ITEM] = HT_HOLDER_ITEM,
    [HT_LABEL_KEY] = HT_HOLDER_KEY,
    [HT_LABEL_CLOSURE] = HT_HOLDER_CLOSURE,
    [HT_LABEL_DEFAULT] = HT_HOLDER_DEFAULT,
    [HT_LABEL_CACHE] = HT_HOLDER_CACHE,
    [HT_LABEL_THREAD_LOCAL] = HT_HOLDER_THREAD_LOCAL,
    [HT_LABEL_CONTEXT_VARIABLE] = HT_HOLDER_CONTEXT_VARIABLE,
    [HT_LABEL_INTERNAL] = HT_HOLDER_WITHIN,
    [HT_LABEL_POINTER] = HT_HOLDER_WITHIN,
};

struct reading {
    struct ht_graph *graph;
    ht_ids texts; // For each text of the stream, its id in the dictionary.
    struct ht_map known_labels;
    struct ht_native_names native_names;
    struct ht_edge_label wanted;
    uint64_t most_nodes, sums[3];
};

static bool add_text(struct reading *reading, struct ht_cursor bytes) {
    char text[HT_GRAPH_TEXT_BYTES + 1] = {0};
    if (ht_cursor_left(&bytes) > HT_GRAPH_TEXT_BYTES)
        return false;
    memcpy(text, bytes.next, ht_cursor_left(&bytes));
    ht_vector_push(&reading->texts, ht_dictionary_add(&reading->graph->texts, text));
    return true;
}

// For the three texts that follow the first field.
static bool find_texts(const struct reading *reading, const uint64_t *fields, uint32_t *texts) {
    for (size_t i = 0; i < 3; i++) {
        if (fields[1 + i] >= reading->texts.count)
            return false;
        texts[i] = reading->texts.items[fields[1 + i]];
    }
    return true;
}

static bool add_type(struct reading *reading, const uint64_t *fields) {
    uint32_t texts[3];
    if (!find_texts(reading, fields, texts) || reading->graph->types.count == MOST_IDS)
        return false;
    if (fields[0] == HT_GRAPH_NATIVE)
        texts[0] = ht_name_native_class(&reading->native_names, texts[0]);
    ht_vector_push(&reading->graph->types,
                   (struct ht_graph_type){texts[0], texts[1], texts[2], fields[0] == HT_GRAPH_NATIVE});
    return true;
}

enum { LABEL_KEY_BYTES = offsetof(struct ht_edge_label, line) };

static bool is_wanted_label(const void *context, uint32_t id) {
    const struct reading *reading = context;
    return memcmp(&reading->graph->labels.items[id], &reading->wanted, LABEL_KEY_BYTES) == 0;
}

static bool add_label(struct reading *reading, const uint64_t *fields) {
    struct ht_graph *graph = reading->graph;
    uint32_t texts[3];
    if (!fields[0] || fields[0] >= HT_LABEL_KIND_LIMIT || !find_texts(reading, fields, texts))
        return false;
    struct ht_edge_label *label = &reading->wanted;
    *label = (struct ht_edge_label){holder_kinds[fields[0]], texts[0], texts[1], texts[2], (uint32_t)fields[4]};
    if (label->kind == HT_HOLDER_NATIVE_GLOBAL || label->kind == HT_HOLDER_NATIVE_STACK)
        ht_name_native_label(&reading->native_names, label, fields[4]);
    uint32_t *id =
        ht_map_insert_by_hash(&reading->known_labels, ht_hash_bytes(label, LABEL_KEY_BYTES), is_wanted_label, reading);
    if (!*id)
        *id = (uint32_t)ht_vector_push(&graph->labels, *label);
    ht_vector_push(&graph->label_ids, *id);
    return graph->labels.count <= MOST_IDS;
}

static bool add_to_sum(uint64_t *sum, uint64_t value) {
    *sum += value;
    return value < MOST_SUM && *sum < MOST_SUM;
}

static bool has_node(struct reading *reading, uint64_t node) {
    if (node >= reading->graph->nodes.count && node < reading->most_nodes)
        ht_vector_resize(&reading->graph->nodes, node + 1);
    return node < reading->most_nodes;
}

static bool add_node(struct reading *reading, const uint64_t *fields) {
    if (!has_node(reading, fields[0]) || fields[1] >= reading->graph->types.count)
        return false;
    uint32_t *word = &reading->graph->nodes.items[fields[0]];
    *word |= *word & HT_NODE_TYPE_MASK ? 0 : (uint32_t)fields[1];
    return add_to_sum(&reading->sums[0], fields[2]) && add_to_sum(&reading->sums[1], fields[3]);
}

static bool add_edge(struct reading *reading, const uint64_t *fields) {
    struct ht_graph *graph = reading->graph;
    if (!has_node(reading, ht_max(fields[0], fields[1])) || fields[2] >= graph->label_ids.count)
        return false;
    uint32_t *to = &graph->nodes.items[fields[1]];
    graph->nodes.items[fields[0]] |= HT_NODE_REFERS;
    *to |= *to & HT_NODE_HAS_REFERRER ? HT_NODE_HAS_MORE_REFERRERS : HT_NODE_HAS_REFERRER;
    *to |= ht_graph_edge_is_import(graph, fields) ? HT_NODE_IS_MODULE : 0;
    return true;
}

static bool take_record(struct reading *reading, uint64_t kind, const uint64_t *fields, struct ht_cursor text) {
    switch (kind) {
    case HT_GRAPH_TEXT:
        return add_text(reading, text);
    case HT_GRAPH_TYPE:
        return add_type(reading, fields);
    case HT_GRAPH_LABEL:
        return add_label(reading, fields);
    case HT_GRAPH_NODE:
        return add_node(reading, fields);
    case HT_GRAPH_EDGE:
        return add_edge(reading, fields);
    case HT_GRAPH_SAMPLES:
        return has_node(reading, fields[0]) && fields[1] <= UINT32_MAX && add_to_sum(&reading->sums[2], fields[2]);
    default:
        return true;
    }
}

static bool read_records(struct reading *reading, struct ht_error *error) {
    struct ht_graph *graph = reading->graph;
    struct ht_cursor stream = graph->stream, text = {0};
    uint64_t kind, fields[HT_GRAPH_MOST_FIELDS] = {0};
    while ((kind = ht_graph_read(&stream, fields, &text)) != HT_GRAPH_END) {
        if (stream.overran)
            return ht_fail(error, "its graph is incomplete");
        if (!kind || !take_record(reading, kind, fields, text))
            return ht_fail(error, "its graph is malformed at byte %td", stream.next - graph->stream.next);
    }
    graph->stream.end = stream.next;
    if (graph->nodes.count > ht_max(fields[0], (uint64_t)HT_GRAPH_FIRST_NODE))
        return ht_fail(error, "its graph has a wrong count of nodes");
    graph->unseen_bytes = ht_min(fields[1], MOST_SUM);
    graph->flags = fields[2];
    return true;
}

bool ht_graph_init(struct ht_graph *graph, const void *bytes, size_t size, int root, struct ht_error *error) {
    *graph = (struct ht_graph){{bytes, (const uint8_t *)bytes + size}};
    if (size > INT32_MAX) // So that nodes and edges are counted in 31 bits.
        return ht_fail(error, "its graph is larger than 2 GiB");
    ht_vector_resize(&graph->types, 1);
    ht_vector_resize(&graph->label_ids, 1);
    ht_vector_resize(&graph->labels, HT_LOST_LABEL + 1);
    graph->labels.items[HT_GARBAGE_LABEL].kind = HT_HOLDER_GARBAGE;
    graph->labels.items[HT_LOST_LABEL].kind = HT_HOLDER_LOST;
    ht_vector_resize(&graph->nodes, HT_GRAPH_FIRST_NODE);
    // Each node has a record, so no number can make the recorder spend more than the graph's size warrants.
    struct reading reading = {graph, .native_names = {&graph->texts, root},
                              .most_nodes = HT_GRAPH_FIRST_NODE + size / 4};
    ht_vector_resize(&reading.texts, 1);
    bool is_sound = read_records(&reading, error);
    ht_vector_free(&reading.texts);
    ht_map_free(&reading.known_labels);
    ht_native_names_deinit(&reading.native_names);
    return is_sound;
}

void ht_graph_deinit(struct ht_graph *graph) {
    ht_dictionary_free(&graph->texts);
    ht_vector_free(&graph->types);
    ht_vector_free(&graph->labels);
    ht_vector_free(&graph->label_ids);
    ht_vector_free(&graph->nodes);
}
