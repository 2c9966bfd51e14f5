#include "holders/dominators.h"

void ht_adjacency_free(struct ht_adjacency *adjacency) {
    free(adjacency->starts);
    free(adjacency->ends);
    *adjacency = (struct ht_adjacency){0};
}

struct ht_search ht_search_depth_first(const struct ht_adjacency *successors) {
    struct ht_search search = {HT_ROOT_VERTEX + 1, ht_new(uint32_t, successors->node_count),
                               ht_new(uint32_t, (size_t)successors->node_count + 1)};
    struct visit {
        uint32_t node, next_edge;
    };
    ht_auto_vector HT_VECTOR(struct visit) stack = {0};
    search.vertices[0] = HT_ROOT_VERTEX;
    ht_vector_push(&stack, (struct visit){0, successors->starts[0]});
    while (stack.count) {
        struct visit *visit = &stack.items[stack.count - 1];
        if (visit->next_edge == successors->starts[visit->node + 1]) {
            stack.count--;
            continue;
        }
        uint32_t node = successors->ends[visit->next_edge++];
        if (search.vertices[node])
            continue;
        search.parents[search.vertex_count] = search.vertices[visit->node];
        search.vertices[node] = search.vertex_count++;
        ht_vector_push(&stack, (struct visit){node, successors->starts[node]});
    }
    return search;
}

// The vertices above the one at hand, each linked to an ancestor in the search.
struct forest {
    uint32_t *ancestors;
    uint32_t *least; // The least semidominator from the vertex up to its ancestor, without that.
    ht_ids path;
};

static uint32_t least_semidominator(struct forest *forest, uint32_t from, uint32_t vertex) {
    uint32_t top = from;
    for (; forest->ancestors[top] > vertex; top = forest->ancestors[top])
        ht_vector_push(&forest->path, top);
    while (forest->path.count) {
        uint32_t below = forest->path.items[--forest->path.count];
        forest->least[below] = ht_min(forest->least[below], forest->least[top]);
        forest->ancestors[below] = forest->ancestors[top];
        top = below;
    }
    return forest->least[from];
}

// The caller frees them.
static uint32_t *semidominators(struct forest *forest, const uint32_t *parents,
                                const struct ht_adjacency *predecessors) {
    uint32_t *semis = ht_new(uint32_t, predecessors->node_count);
    for (uint32_t vertex = predecessors->node_count - 1; vertex > HT_ROOT_VERTEX; vertex--) {
        uint32_t semi = parents[vertex];
        for (uint32_t edge = predecessors->starts[vertex]; edge < predecessors->starts[vertex + 1]; edge++) {
            uint32_t from = predecessors->ends[edge];
            uint32_t candidate = from <= vertex ? from : least_semidominator(forest, from, vertex);
            semi = ht_min(semi, candidate);
        }
        semis[vertex] = forest->least[vertex] = semi;
        forest->ancestors[vertex] = parents[vertex];
    }
    return semis;
}

void ht_dominators_init(struct ht_dominators *dominators, uint32_t *parents, const struct ht_adjacency *predecessors) {
    uint32_t count = predecessors->node_count;
    struct forest forest = {ht_new(uint32_t, count), ht_new(uint32_t, count)};
    ht_auto_free uint32_t *semis = semidominators(&forest, parents, predecessors);
    ht_vector_free(&forest.path);

    uint32_t *immediate = parents, *depths = forest.least, *jumps = forest.ancestors;
    jumps[HT_ROOT_VERTEX] = HT_ROOT_VERTEX;
    for (uint32_t vertex = HT_ROOT_VERTEX + 1; vertex < count; vertex++) {
        uint32_t above = parents[vertex];
        while (above > semis[vertex])
            above = jumps[above] > semis[vertex] ? jumps[above] : immediate[above];
        uint32_t jump = jumps[above];
        immediate[vertex] = above;
        depths[vertex] = depths[above] + 1;
        jumps[vertex] = depths[above] - depths[jump] == depths[jump] - depths[jumps[jump]] ? jumps[jump] : above;
    }
    *dominators = (struct ht_dominators){immediate, depths, jumps};
}

void ht_dominators_deinit(struct ht_dominators *dominators) {
    free(dominators->immediate);
    free(dominators->depths);
    free(dominators->jumps);
}

uint32_t ht_dominator_at(const struct ht_dominators *dominators, uint32_t vertex, uint32_t depth) {
    while (dominators->depths[vertex] > depth) {
        uint32_t jump = dominators->jumps[vertex];
        vertex = dominators->depths[jump] >= depth ? jump : dominators->immediate[vertex];
    }
    return vertex;
}
