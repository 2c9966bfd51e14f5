#include "agent/objects/graph.h"

#include <errno.h>

#include "agent/count/blocks.h"
#include "agent/count/shadow.h"
#include "agent/objects/scratch.h"
#include "base/bytes.h"

enum { BUFFER_BYTES = 64 << 10, RECENT_BITS = 12 };

struct samples {
    uint32_t node, row;
    uint64_t bytes;
};

struct numbering {
    struct ht_scratch_map numbers;
    uint32_t count;
};

static struct {
    struct ht_walk_request request;
    uint8_t *buffer, *next;
    struct numbering texts, types, labels;
    uint32_t node_count, sealed_count;

    // Lossy tables that keep most repetitions out of the stream.
    struct edge {
        uint32_t from, to, label;
    } *recent_edges;
    struct samples *recent_samples;
} graph;

void ht_graph_start(const struct ht_walk_request *request) {
    graph.request = *request;
    graph.buffer = graph.next = ht_scratch_take(BUFFER_BYTES);
    graph.node_count = graph.sealed_count = HT_GRAPH_FIRST_NODE;
    graph.recent_edges = ht_scratch_take(sizeof *graph.recent_edges << RECENT_BITS);
    graph.recent_samples = ht_scratch_take(sizeof *graph.recent_samples << RECENT_BITS);
}

static void flush(void) {
    if (!graph.request.write(graph.request.context, graph.buffer, (size_t)(graph.next - graph.buffer)))
        ht_clone_exit(EPIPE);
    graph.next = graph.buffer;
}

// Leaves room for a text after the record.
HT_INLINE void put_record(enum ht_graph_record kind, const uint64_t fields[HT_GRAPH_MOST_FIELDS]) {
    if (graph.next - graph.buffer > BUFFER_BYTES - 2 * HT_GRAPH_TEXT_BYTES)
        flush();
    uint8_t *next = graph.next;
    *next++ = (uint8_t)kind;
    for (unsigned i = 0; i < ht_graph_field_count(kind); i++)
        ht_store_varint(&next, fields[i]);
    graph.next = next;
}

#define PUT(kind, ...) put_record(kind, (const uint64_t[HT_GRAPH_MOST_FIELDS]){__VA_ARGS__})

// Returns whether the key is new.
static bool find_number(struct numbering *numbering, uint64_t key, uint32_t *number) {
    *number = (uint32_t)ht_scratch_get(&numbering->numbers, key);
    if (*number)
        return false;
    *number = ++numbering->count;
    ht_scratch_put(&numbering->numbers, key, *number);
    return true;
}

uint32_t ht_graph_text(const char *bytes, size_t length) {
    uint32_t text = 0;
    length = ht_min(length, HT_GRAPH_TEXT_BYTES);
    if (length && find_number(&graph.texts, ht_hash_bytes(bytes, length) | 1, &text)) {
        PUT(HT_GRAPH_TEXT, length);
        memcpy(graph.next, bytes, length);
        graph.next += length;
    }
    return text;
}

uint32_t ht_graph_type(enum ht_graph_language language, uint32_t name, uint32_t dtype, uint32_t shape) {
    uint32_t type;
    if (find_number(&graph.types, ht_scratch_key(ht_pair(language, name), ht_pair(dtype, shape)), &type))
        PUT(HT_GRAPH_TYPE, language, name, dtype, shape);
    return type;
}

uint32_t ht_graph_label(struct ht_label label) {
    uint64_t key = ht_scratch_key(ht_pair(label.kind, label.name), ht_pair(label.function, label.file));
    uint32_t number;
    if (find_number(&graph.labels, ht_scratch_key(key, label.position), &number))
        PUT(HT_GRAPH_LABEL, label.kind, label.name, label.function, label.file, label.position);
    return number;
}

uint32_t ht_graph_new_node(void) {
    if (graph.node_count == INT32_MAX)
        ht_clone_exit(ENOMEM);
    return graph.node_count++;
}

uint32_t ht_graph_node_count(void) {
    return graph.node_count;
}

void ht_graph_add(uint32_t node, uint32_t type, uint64_t count, uint64_t bytes) {
    PUT(HT_GRAPH_NODE, node, type, count, bytes);
}

static size_t recent_place(uint32_t first, uint32_t second) {
    return ht_hash_word(ht_pair(first, second)) >> (64 - RECENT_BITS);
}

void ht_graph_edge(uint32_t from, uint32_t to, uint32_t label) {
    struct edge *recent = &graph.recent_edges[recent_place(from, to)];
    if (to < graph.sealed_count || (recent->from == from && recent->to == to && recent->label == label))
        return;
    *recent = (struct edge){from, to, label};
    PUT(HT_GRAPH_EDGE, from, to, label);
}

void ht_graph_seal(void) {
    graph.sealed_count = graph.node_count;
}

static void put_samples(const struct samples *samples) {
    if (samples->row)
        PUT(HT_GRAPH_SAMPLES, samples->node, samples->row, samples->bytes);
}

// Not ht_block_find, since the clone has no filter.
static struct ht_block block_at(uintptr_t start) {
    struct ht_block block = {0};
    const uint32_t *entry =
        ht_agent.level > HT_LEVEL_SAMPLE && ht_shadow_fits(start, 0) ? ht_shadow_entry(start, false) : NULL;
    block.row = entry && ht_shadow_holds_block(entry) ? ht_shadow_get(entry, &block.size)
                                                      : ht_block_table_find(start, &block.size, false);
    return block;
}

uint64_t ht_graph_join_block(uint32_t node, uintptr_t start, uint64_t estimate) {
    struct ht_block block = graph.request.has_blocks ? block_at(start) : (struct ht_block){0};
    if (!block.row)
        return estimate;
    uint8_t size_class = ht_ledger_row(block.row)->key.size_class;
    if (size_class == HT_SIZE_CLASS_UNSAMPLED)
        return block.size;
    struct samples *recent = &graph.recent_samples[recent_place(node, block.row)];
    if (recent->node != node || recent->row != block.row) {
        put_samples(recent);
        *recent = (struct samples){node, block.row};
    }
    recent->bytes +=
        ht_is_unweighted(ht_ledger_row(block.row)->key) ? block.size : (uint64_t)ht_sampler_weight(block.size).bytes;
    return block.size;
}

void ht_graph_note_progress(void) {
    ht_store(*graph.request.progress, *graph.request.progress + 1);
}

void ht_graph_end(uint64_t unseen_bytes, uint32_t flags) {
    for (size_t i = 0; i < (size_t)1 << RECENT_BITS; i++)
        put_samples(&graph.recent_samples[i]);
    PUT(HT_GRAPH_END, graph.node_count, unseen_bytes, flags);
    flush();
}
