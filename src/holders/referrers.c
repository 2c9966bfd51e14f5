#include "holders/referrers.h"

// Between inner nodes, by their indexes.
struct edge {
    uint32_t from, to, label;
};

typedef HT_VECTOR(struct edge) edge_list;

// Puts each inner node's index in its word, and returns the words that they had. The caller frees the vector.
static ht_ids index_inner_nodes(struct ht_graph *graph) {
    ht_ids words = {0};
    ht_vector_reserve(&words, HT_GRAPH_FIRST_NODE);
    for (size_t node = 0; node < graph->nodes.count; node++) {
        uint32_t *word = &graph->nodes.items[node];
        if (node < HT_GRAPH_FIRST_NODE || (*word & ~HT_NODE_TYPE_MASK) != HT_NODE_HAS_REFERRER)
            *word = HT_INNER_NODE | (uint32_t)ht_vector_push(&words, *word);
    }
    return words;
}

// The caller frees the vector.
static edge_list inner_edges(const struct ht_graph *graph, const uint32_t *words) {
    edge_list edges = {0};
    ht_vector_push(&edges, (struct edge){HT_GRAPH_HELD, HT_GRAPH_GARBAGE, HT_GARBAGE_LABEL});
    ht_vector_push(&edges, (struct edge){HT_GRAPH_HELD, HT_GRAPH_LOST, HT_LOST_LABEL});
    struct ht_cursor stream = graph->stream;
    for (uint64_t fields[HT_GRAPH_MOST_FIELDS] = {0}; ht_graph_next(&stream, HT_GRAPH_EDGE, fields);) {
        uint32_t to = graph->nodes.items[fields[1]];
        if (!(to & HT_INNER_NODE) || fields[1] < HT_GRAPH_FIRST_NODE)
            continue;
        struct edge edge = {graph->nodes.items[fields[0]] & ~HT_INNER_NODE, to & ~HT_INNER_NODE,
                            graph->label_ids.items[fields[2]]};
        if (!(words[edge.to] & HT_NODE_IS_MODULE) || ht_graph_edge_is_import(graph, fields))
            ht_vector_push(&edges, edge);
    }
    return edges;
}

// Turns counts of edges into their ends, from which they are then filled in backward.
static void make_room(struct ht_adjacency *adjacency) {
    for (uint32_t node = 1; node <= adjacency->node_count; node++)
        adjacency->starts[node] += adjacency->starts[node - 1];
    adjacency->ends = ht_new(uint32_t, adjacency->starts[adjacency->node_count]);
}

static struct ht_search search_graph(const edge_list *edges, size_t node_count) {
    struct ht_adjacency successors = {(uint32_t)node_count, ht_new(uint32_t, node_count + 1)};
    ht_vector_each (edge, edges)
        successors.starts[edge->from]++;
    make_room(&successors);
    ht_vector_each (edge, edges)
        successors.ends[--successors.starts[edge->from]] = edge->to;
    struct ht_search search = ht_search_depth_first(&successors);
    ht_adjacency_free(&successors);
    return search;
}

static void turn_round(struct ht_referrers *referrers, const edge_list *edges, const struct ht_search *search) {
    struct ht_adjacency *turned = &referrers->edges;
    const uint32_t *vertices = search->vertices;
    *turned = (struct ht_adjacency){search->vertex_count, ht_new(uint32_t, (size_t)search->vertex_count + 1)};
    ht_vector_each (edge, edges)
        turned->starts[vertices[edge->to]] += vertices[edge->from] != 0;
    make_room(turned);
    referrers->labels = ht_new(uint32_t, turned->starts[search->vertex_count]);
    ht_vector_each (edge, edges) {
        if (!vertices[edge->from])
            continue;
        uint32_t index = --turned->starts[vertices[edge->to]];
        turned->ends[index] = vertices[edge->from];
        referrers->labels[index] = edge->label;
    }
}

void ht_referrers_init(struct ht_referrers *referrers, struct ht_graph *graph) {
    ht_ids words = index_inner_nodes(graph);
    edge_list edges = inner_edges(graph, words.items);
    struct ht_search search = search_graph(&edges, words.count);
    turn_round(referrers, &edges, &search);
    ht_vector_free(&edges);
    referrers->types = ht_new(uint32_t, search.vertex_count);
    ht_vector_each (word, &graph->nodes) {
        if (!(*word & HT_INNER_NODE))
            continue;
        uint32_t index = *word & ~HT_INNER_NODE, vertex = search.vertices[index];
        referrers->types[vertex] = vertex ? words.items[index] & HT_NODE_TYPE_MASK : 0;
        *word = HT_INNER_NODE | vertex;
    }
    ht_vector_free(&words);
    free(search.vertices);
    ht_dominators_init(&referrers->dominators, search.parents, &referrers->edges);
}

void ht_referrers_deinit(struct ht_referrers *referrers) {
    free(referrers->types);
    ht_adjacency_free(&referrers->edges);
    free(referrers->labels);
    ht_dominators_deinit(&referrers->dominators);
}
