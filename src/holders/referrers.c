#include "holders/referrers.h"

#include "capture/snapshot_records.h"

struct edge {
    uint32_t from, to, label;
};

struct edges {
    const struct ht_graph *graph;
    const bool *is_module; // For each node.
    struct ht_cursor stream;
    uint32_t last_root;
};

static bool leads_to_module(const struct ht_graph *graph, struct edge edge) {
    return edge.from == HT_GRAPH_HELD && graph->labels.items[edge.label].kind == HT_HOLDER_MODULE;
}

static bool next_edge(struct edges *edges, struct edge *edge) {
    if (edges->last_root < HT_GRAPH_LOST) {
        uint32_t root = ++edges->last_root;
        *edge = (struct edge){HT_GRAPH_HELD, root, root == HT_GRAPH_LOST ? HT_LOST_LABEL : HT_GARBAGE_LABEL};
        return true;
    }
    for (uint64_t fields[HT_GRAPH_MOST_FIELDS]; ht_graph_next(&edges->stream, HT_GRAPH_EDGE, fields);) {
        *edge = (struct edge){(uint32_t)fields[0], (uint32_t)fields[1], edges->graph->label_ids.items[fields[2]]};
        if (edge->to >= HT_GRAPH_FIRST_NODE && (!edges->is_module[edge->to] || leads_to_module(edges->graph, *edge)))
            return true;
    }
    return false;
}

// Turns counts of edges into their ends, from which they are then filled in backward.
static void make_room(struct ht_adjacency *adjacency) {
    for (uint32_t node = 1; node <= adjacency->node_count; node++)
        adjacency->starts[node] += adjacency->starts[node - 1];
    adjacency->ends = ht_new(uint32_t, adjacency->starts[adjacency->node_count]);
}

static struct ht_search search_graph(struct edges all) {
    struct ht_adjacency successors = {all.graph->node_count, ht_new(uint32_t, (size_t)all.graph->node_count + 1)};
    struct edge edge;
    for (struct edges edges = all; next_edge(&edges, &edge);)
        successors.starts[edge.from]++;
    make_room(&successors);
    for (struct edges edges = all; next_edge(&edges, &edge);)
        successors.ends[--successors.starts[edge.from]] = edge.to;
    struct ht_search search = ht_search_depth_first(&successors);
    ht_adjacency_free(&successors);
    return search;
}

static void turn_round(struct ht_referrers *referrers, struct edges all, uint32_t vertex_count) {
    struct ht_adjacency *turned = &referrers->edges;
    const uint32_t *vertices = referrers->vertices;
    *turned = (struct ht_adjacency){vertex_count, ht_new(uint32_t, (size_t)vertex_count + 1)};
    struct edge edge;
    for (struct edges edges = all; next_edge(&edges, &edge);)
        turned->starts[vertices[edge.to]] += vertices[edge.from] != 0;
    make_room(turned);
    referrers->labels = ht_new(uint32_t, turned->starts[vertex_count]);
    for (struct edges edges = all; next_edge(&edges, &edge);) {
        if (!vertices[edge.from])
            continue;
        uint32_t index = --turned->starts[vertices[edge.to]];
        turned->ends[index] = vertices[edge.from];
        referrers->labels[index] = edge.label;
    }
}

void ht_referrers_init(struct ht_referrers *referrers, const struct ht_graph *graph) {
    ht_auto_free bool *is_module = ht_new(bool, graph->node_count);
    struct edges all = {graph, is_module, graph->stream};
    struct edge edge;
    for (struct edges edges = all; next_edge(&edges, &edge);)
        if (leads_to_module(graph, edge))
            is_module[edge.to] = true;
    struct ht_search search = search_graph(all);
    referrers->vertices = search.vertices;
    turn_round(referrers, all, search.vertex_count);
    ht_dominators_init(&referrers->dominators, search.parents, &referrers->edges);

    referrers->types = ht_new(uint32_t, search.vertex_count);
    struct ht_cursor stream = graph->stream;
    for (uint64_t fields[HT_GRAPH_MOST_FIELDS]; ht_graph_next(&stream, HT_GRAPH_NODE, fields);) {
        uint32_t *type = &referrers->types[search.vertices[fields[0]]];
        *type = *type ? *type : (uint32_t)fields[1];
    }
}

void ht_referrers_deinit(struct ht_referrers *referrers) {
    free(referrers->vertices);
    free(referrers->types);
    ht_adjacency_free(&referrers->edges);
    free(referrers->labels);
    ht_dominators_deinit(&referrers->dominators);
}
