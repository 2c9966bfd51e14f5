// The dominator tree is named from the top down. A vertex that only its dominator refers to extends that one's path.
// Any other is a join, and is shared by the paths through which its dominator reaches it. Those are known once the
// direct siblings and all under them have been named, and they pass on from join to join. Joins that
// their first sharer leads straight to are named first, so that the others can go by the paths through those.
#include "holders/naming.h"

#include "base/hash.h"
#include "holders/referrers.h"

// In place of a path: the vertex has none yet. For a join, the other bits are its index.
#define UNNAMED ((uint32_t)1 << 31)

struct join {
    uint32_t vertex, sharers;
    uint32_t nearest; // The most telling path that leads straight to it, or 0.
    uint32_t first_link;
    uint8_t changes;
    bool is_queued;
};

// Something under one join refers to another.
struct link {
    uint32_t to, next;
};

// Round 0 names a vertex's direct children, and the later ones its joins.
struct task {
    uint32_t vertex, round;
};

enum { LAST_ROUND = 4 };

struct naming {
    struct ht_paths *paths;
    struct ht_referrers referrers;
    uint32_t *named, *first_child, *next_sibling; // For each vertex.
    HT_VECTOR(struct task) stack;
    HT_VECTOR(struct join) joins;
    HT_VECTOR(struct link) links;
    ht_ids queue;
    ht_node_classes classes;
    struct ht_map class_numbers;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define each_edge_to(edge, naming, vertex)                                                                             \
    for (uint32_t edge = (naming)->referrers.edges.starts[vertex];                                                     \
         edge < (naming)->referrers.edges.starts[(vertex) + 1]; edge++)
// NOLINTEND(bugprone-macro-parentheses)

// The vertex's dominator, or the child of that under which the edge starts.
static uint32_t source_beside(const struct naming *naming, uint32_t vertex, uint32_t edge) {
    const struct ht_dominators *dominators = &naming->referrers.dominators;
    return ht_dominator_at(dominators, naming->referrers.edges.ends[edge], dominators->depths[vertex]);
}

static bool is_join(const struct naming *naming, uint32_t vertex, uint32_t dominator) {
    each_edge_to (edge, naming, vertex) {
        uint32_t from = naming->referrers.edges.ends[edge];
        if (from != dominator && (from < vertex || source_beside(naming, vertex, edge) != vertex))
            return true;
    }
    return false;
}

static uint32_t path_of_edge(struct naming *naming, uint32_t vertex, uint32_t edge) {
    return ht_path_step(naming->paths, naming->named[naming->referrers.edges.ends[edge]],
                        naming->referrers.labels[edge], naming->referrers.types[vertex]);
}

static struct join join_of_named_referrers(struct naming *naming, uint32_t vertex) {
    struct ht_paths *paths = naming->paths;
    struct join join = {vertex};
    uint32_t last = UNNAMED;
    each_edge_to (edge, naming, vertex) {
        if (naming->named[naming->referrers.edges.ends[edge]] & UNNAMED)
            continue;
        uint32_t path = path_of_edge(naming, vertex, edge);
        if (path == last)
            continue;
        join.sharers = ht_sharers_union(paths, join.sharers, ht_sharers_of_one(paths, path));
        join.nearest = join.nearest && ht_path_is_more_telling(paths, join.nearest, path) ? join.nearest : path;
        last = path;
    }
    return join;
}

static bool is_first_sharers(const struct naming *naming, const struct join *join) {
    return join->nearest == naming->paths->sets.items[join->sharers].paths[0];
}

// Steps that follow must not read as if they started from the first sharer, unless this is its object.
static uint32_t path_of_join(struct naming *naming, const struct join *join, uint32_t dominator) {
    uint32_t type = naming->referrers.types[join->vertex];
    bool is_direct = is_first_sharers(naming, join);
    uint32_t path = ht_path_shared_by(naming->paths, naming->named[dominator], join->sharers, is_direct ? type : 0);
    return is_direct ? path : ht_path_within_of(naming->paths, path, type);
}

static void set_path(struct naming *naming, uint32_t vertex, uint32_t path) {
    naming->named[vertex] = path;
    if (naming->first_child[vertex])
        ht_vector_push(&naming->stack, (struct task){vertex});
}

// The order of those above it on the stack does not matter.
static void cancel(struct naming *naming, size_t task) {
    naming->stack.count--;
    naming->stack.items[task] = naming->stack.items[naming->stack.count];
}

static void name_direct_children(struct naming *naming, uint32_t dominator) {
    const uint32_t *starts = naming->referrers.edges.starts;
    size_t next_round = ht_vector_push(&naming->stack, (struct task){dominator, 1});
    bool has_joins = false;
    for (uint32_t child = naming->first_child[dominator]; child; child = naming->next_sibling[child]) {
        if (starts[child + 1] - starts[child] == 1) {
            set_path(naming, child, path_of_edge(naming, child, starts[child]));
        } else if (is_join(naming, child, dominator)) {
            has_joins = true;
        } else {
            struct join join = join_of_named_referrers(naming, child);
            set_path(naming, child, path_of_join(naming, &join, dominator));
        }
    }
    if (!has_joins)
        cancel(naming, next_round);
}

static void link_joins(struct naming *naming) {
    ht_vector_resize(&naming->links, 1);
    for (uint32_t index = 0; index < naming->joins.count; index++) {
        uint32_t vertex = naming->joins.items[index].vertex;
        each_edge_to (edge, naming, vertex) {
            if (!(naming->named[naming->referrers.edges.ends[edge]] & UNNAMED))
                continue;
            struct join *from = &naming->joins.items[naming->named[source_beside(naming, vertex, edge)] & ~UNNAMED];
            if (from->vertex != vertex && (!from->first_link || naming->links.items[from->first_link].to != index))
                from->first_link = (uint32_t)ht_vector_push(&naming->links, (struct link){index, from->first_link});
        }
    }
}

static void enqueue(struct naming *naming, uint32_t index) {
    struct join *join = &naming->joins.items[index];
    if (!join->is_queued && join->first_link && join->sharers) {
        ht_vector_push(&naming->queue, index);
        join->is_queued = true;
    }
}

static void pass_sharers_on(struct naming *naming) {
    // A set that still changes after this many times says "and others", and which few it names matters little.
    enum { MOST_CHANGES = 4 * HT_MOST_SHARERS };
    struct ht_paths *paths = naming->paths;
    for (uint32_t index = (uint32_t)naming->joins.count; index--;)
        enqueue(naming, index);
    while (naming->queue.count) {
        struct join *from = &naming->joins.items[naming->queue.items[--naming->queue.count]];
        from->is_queued = false;
        for (uint32_t link = from->first_link; link; link = naming->links.items[link].next) {
            struct join *to = &naming->joins.items[naming->links.items[link].to];
            uint32_t added = to->changes < MOST_CHANGES ? from->sharers : ht_sharers_of_one(paths, 0);
            uint32_t sharers = ht_sharers_union(paths, to->sharers, added);
            if (sharers == to->sharers)
                continue;
            to->sharers = sharers;
            to->changes++;
            enqueue(naming, naming->links.items[link].to);
        }
    }
}

static void name_joins(struct naming *naming, uint32_t dominator, uint32_t round) {
    naming->joins.count = 0;
    for (uint32_t child = naming->first_child[dominator]; child; child = naming->next_sibling[child])
        if (naming->named[child] & UNNAMED)
            naming->named[child] |= (uint32_t)ht_vector_push(&naming->joins, join_of_named_referrers(naming, child));
    link_joins(naming);
    pass_sharers_on(naming);
    size_t next_round = ht_vector_push(&naming->stack, (struct task){dominator, round + 1});
    bool has_more = false;
    ht_vector_each (join, &naming->joins) {
        naming->named[join->vertex] = UNNAMED;
        if (round == LAST_ROUND || is_first_sharers(naming, join))
            set_path(naming, join->vertex, path_of_join(naming, join, dominator));
        else
            has_more = true;
    }
    if (!has_more)
        cancel(naming, next_round);
}

// Takes away the garbage that refers to no other garbage, until only cycles and what lies between them remain.
static void mark_cycles(struct naming *naming, uint32_t garbage) {
    const struct ht_adjacency *edges = &naming->referrers.edges;
    uint32_t *references = memset(naming->first_child, 0, edges->node_count * sizeof *references);
    for (uint32_t vertex = HT_ROOT_VERTEX + 1; vertex < edges->node_count; vertex++)
        if (naming->named[vertex] == garbage)
            each_edge_to (edge, naming, vertex)
                references[edges->ends[edge]]++;
    for (uint32_t vertex = HT_ROOT_VERTEX + 1; vertex < edges->node_count; vertex++)
        if (naming->named[vertex] == garbage && !references[vertex])
            ht_vector_push(&naming->queue, vertex);
    while (naming->queue.count) {
        uint32_t vertex = naming->queue.items[--naming->queue.count];
        each_edge_to (edge, naming, vertex)
            if (naming->named[edges->ends[edge]] == garbage && !--references[edges->ends[edge]])
                ht_vector_push(&naming->queue, edges->ends[edge]);
    }
    uint32_t cycles = garbage ? ht_path_of_cycles(naming->paths, garbage) : 0;
    for (uint32_t vertex = HT_ROOT_VERTEX + 1; vertex < edges->node_count; vertex++)
        if (naming->named[vertex] == garbage && references[vertex])
            naming->named[vertex] = cycles;
}

static uint32_t class_of(struct naming *naming, uint32_t path, uint32_t type) {
    uint32_t *number = ht_map_insert(&naming->class_numbers, ht_pair(path, type));
    if (!*number)
        *number = (uint32_t)ht_vector_push(&naming->classes, (struct ht_node_class){path, type}) + 1;
    return *number - 1;
}

static void name_leaves(struct naming *naming, struct ht_graph *graph) {
    struct ht_cursor stream = graph->stream;
    for (uint64_t fields[HT_GRAPH_MOST_FIELDS] = {0}; ht_graph_next(&stream, HT_GRAPH_EDGE, fields);) {
        uint32_t *word = &graph->nodes.items[fields[1]], type = *word & HT_NODE_TYPE_MASK;
        if (*word & HT_INNER_NODE)
            continue;
        uint32_t from = graph->nodes.items[fields[0]] & ~HT_INNER_NODE, label = graph->label_ids.items[fields[2]];
        *word = class_of(naming, from ? ht_path_step(naming->paths, naming->named[from], label, type) : 0, type);
    }
}

ht_node_classes ht_name_nodes(struct ht_paths *paths, struct ht_graph *graph) {
    struct naming naming = {paths};
    ht_referrers_init(&naming.referrers, graph);
    uint32_t count = naming.referrers.edges.node_count;
    ht_auto_free uint32_t *named = naming.named = ht_new(uint32_t, count);
    ht_auto_free uint32_t *first_child = naming.first_child = ht_new(uint32_t, count);
    ht_auto_free uint32_t *next_sibling = naming.next_sibling = ht_new(uint32_t, count);
    for (uint32_t vertex = HT_ROOT_VERTEX + 1; vertex < count; vertex++) {
        uint32_t dominator = naming.referrers.dominators.immediate[vertex];
        named[vertex] = UNNAMED;
        next_sibling[vertex] = first_child[dominator];
        first_child[dominator] = vertex;
    }
    set_path(&naming, HT_ROOT_VERTEX, 0);
    while (naming.stack.count) {
        struct task task = naming.stack.items[--naming.stack.count];
        if (task.round)
            name_joins(&naming, task.vertex, task.round);
        else
            name_direct_children(&naming, task.vertex);
    }
    name_leaves(&naming, graph);
    mark_cycles(&naming, named[graph->nodes.items[HT_GRAPH_GARBAGE] & ~HT_INNER_NODE]);
    ht_vector_each (word, &graph->nodes)
        if (*word & HT_INNER_NODE)
            *word = class_of(&naming, named[*word & ~HT_INNER_NODE], naming.referrers.types[*word & ~HT_INNER_NODE]);

    ht_referrers_deinit(&naming.referrers);
    ht_vector_free(&naming.stack);
    ht_vector_free(&naming.joins);
    ht_vector_free(&naming.links);
    ht_vector_free(&naming.queue);
    ht_map_free(&naming.class_numbers);
    return naming.classes;
}
