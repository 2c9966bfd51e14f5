#include "holders/tree.h"

#include "base/hash.h"
#include "holders/doubtful_names.h"
#include "holders/naming.h"

// Together these keep a snapshot under 100 KiB of the capture.
enum { MOST_HOLDERS = 600, TYPES_PER_HOLDER = 6, MOST_TYPES = 500, MOST_STACKS = 3000 };

// How much smaller the user's own holders may be and still stay; and marked ones, and the stacks of lost blocks.
enum { OWN_WEIGHT = 32, FOREMOST_WEIGHT = 1 << 20 };

enum { SNAPSHOT = 1, SMALL_HOLDERS = 1 };

struct building {
    struct ht_capture *records;
    const struct ht_graph *graph;
    const struct ht_paths *paths;
    ht_node_classes classes;                   // Once the holders have been chosen, `path` is the holder.
    uint32_t *strings;                         // For each text.
    HT_VECTOR(struct ht_holder_stack) samples; // `holder` is a class.
    int root;
};

static void sum_nodes(struct building *building) {
    const struct ht_graph *graph = building->graph;
    struct ht_cursor stream = graph->stream, text;
    ht_vector_reserve(&building->samples, MOST_STACKS);
    ht_auto_map struct ht_map numbers = {0};
    for (uint64_t kind, fields[HT_GRAPH_MOST_FIELDS] = {0}; (kind = ht_graph_read(&stream, fields, &text));) {
        if (kind == HT_GRAPH_NODE) {
            struct ht_node_class *class = &building->classes.items[graph->nodes.items[fields[0]]];
            class->count += (int64_t)fields[2];
            class->bytes += (int64_t)fields[3];
        } else if (kind == HT_GRAPH_SAMPLES) {
            struct ht_holder_stack stack = {graph->nodes.items[fields[0]], (uint32_t)fields[1]};
            uint32_t *number = ht_map_insert(&numbers, ht_pair(stack.holder, stack.node));
            *number = *number ? *number : (uint32_t)ht_vector_push(&building->samples, stack) + 1;
            building->samples.items[*number - 1].bytes += (int64_t)fields[2];
        }
    }
}

static uint32_t string_of(struct building *building, uint32_t text) {
    if (text && !building->strings[text])
        building->strings[text] =
            ht_capture_add_string(building->records, ht_dictionary_text(&building->graph->texts, text), SIZE_MAX);
    return building->strings[text];
}

struct weighed {
    double weight;
    uint32_t id;
};

typedef HT_VECTOR(struct weighed) ranking;

static int by_falling_weight(const void *a, const void *b) {
    const struct weighed *first = a, *second = b;
    int order = ht_order(second->weight, first->weight);
    return order ? order : ht_order(first->id, second->id);
}

static double weight_of(const struct ht_paths *paths, const struct ht_path *path) {
    for (size_t i = 0; i < HT_MOST_SHARERS; i++) {
        uint32_t variable = paths->all.items[paths->sets.items[path->sharers].paths[i]].parent;
        if (variable && strcmp(ht_path_name(paths, variable), HT_MARKED_NAME) == 0)
            return FOREMOST_WEIGHT;
    }
    return path->source == HT_FROM_OWN_NAME ? OWN_WEIGHT : 1;
}

// For each path, whether it stays. The caller frees it.
static bool *choose_paths(const struct building *building) {
    const struct ht_paths *paths = building->paths;
    ht_auto_free double *bytes = ht_new(double, paths->all.count);
    ht_vector_each (class, &building->classes)
        bytes[class->path] += (double)class->bytes;
    bool *stays = ht_new(bool, paths->all.count);
    ht_auto_vector ranking ranked = {0};
    for (uint32_t id = (uint32_t)paths->all.count - 1; id; id--) {
        const struct ht_path *path = &paths->all.items[id];
        bytes[path->parent] += bytes[id];
        if (bytes[id] > 0 && path->kind >= HT_HOLDER_GARBAGE)
            stays[id] = true;
        else if (bytes[id] > 0)
            ht_vector_push(&ranked, (struct weighed){bytes[id] * weight_of(paths, path), id});
    }
    ht_vector_sort(&ranked, by_falling_weight);
    for (size_t i = 0; i < ht_min(ranked.count, (size_t)MOST_HOLDERS); i++)
        stays[ranked.items[i].id] = true;
    for (size_t id = paths->all.count - 1; id; id--) {
        const struct ht_path *path = &paths->all.items[id];
        stays[path->parent] |= stays[id];
        for (size_t i = 0; i < HT_MOST_SHARERS; i++)
            stays[paths->sets.items[path->sharers].paths[i]] |= stays[id];
    }
    return stays;
}

static struct ht_edge_label checked_label(const struct building *building, struct ht_edge_label label) {
    const struct ht_dictionary *texts = &building->graph->texts;
    if (label.kind != HT_HOLDER_ATTRIBUTE || !label.file)
        return label;
    bool is_name = ht_is_name_in_source(ht_dictionary_text(texts, label.name), ht_dictionary_text(texts, label.file),
                                        ht_dictionary_text(texts, label.function), building->root);
    return (struct ht_edge_label){label.kind, is_name ? label.name : 0};
}

static uint32_t add_holder(struct building *building, const struct ht_path *path, const uint32_t *holders_of_paths) {
    struct ht_edge_label label = checked_label(building, building->graph->labels.items[path->label]);
    const struct ht_sharers *sharers = &building->paths->sets.items[path->sharers];
    struct ht_holder holder = {SNAPSHOT,
                               holders_of_paths[path->parent],
                               path->kind,
                               .line = label.line,
                               .repeats = path->repeats,
                               .has_more_sharers = sharers->has_more || sharers->has_more_calls};
    holder.name = string_of(building, label.name);
    holder.function = string_of(building, label.function);
    holder.file = string_of(building, label.file);
    holder.type = string_of(building, building->graph->types.items[path->type].name);
    for (size_t i = 0; i < HT_MOST_SHARERS; i++)
        holder.sharers[i] = holders_of_paths[sharers->paths[i]];
    return (uint32_t)ht_vector_push(&building->records->holders, holder);
}

// A path that does not stay counts for the nearest above it that does.
static void add_holders(struct building *building) {
    const struct ht_paths *paths = building->paths;
    ht_auto_free bool *stays = choose_paths(building);
    ht_auto_free uint32_t *holders = ht_new(uint32_t, paths->all.count);
    ht_vector_push(&building->records->holders, (struct ht_holder){SNAPSHOT, .kind = HT_HOLDER_SMALL});
    for (size_t id = 1; id < paths->all.count; id++) {
        const struct ht_path *path = &paths->all.items[id];
        holders[id] = stays[id] ? add_holder(building, path, holders) : holders[path->parent];
    }
    struct ht_capture *records = building->records;
    ht_vector_each (class, &building->classes) {
        class->path = ht_max(holders[class->path], (uint32_t)SMALL_HOLDERS);
        records->holders.items[class->path].bytes += class->bytes;
        records->holders.items[class->path].count += class->count;
        records->snapshots.items[SNAPSHOT].bytes += class->bytes;
        records->snapshots.items[SNAPSHOT].count += class->count;
    }
}

// The names in these are still texts of the graph.
struct type_sums {
    HT_VECTOR(struct ht_holder_type) all;
    struct ht_map numbers;
};

static void add_to_type(struct type_sums *sums, uint64_t key, struct ht_holder_type type) {
    uint32_t *number = ht_map_insert(&sums->numbers, key);
    if (!*number) {
        *number = (uint32_t)ht_vector_push(&sums->all, type) + 1;
        return;
    }
    sums->all.items[*number - 1].bytes += type.bytes;
    sums->all.items[*number - 1].count += type.count;
}

static void sum_types(const struct building *building, struct type_sums *sums) {
    ht_vector_each (class, &building->classes) {
        const struct ht_graph_type *type = &building->graph->types.items[class->type];
        struct ht_holder_type sum = {SNAPSHOT,    class->path,  type->name,  type->dtype,
                                     type->shape, class->bytes, class->count};
        add_to_type(sums, ht_pair(sum.holder, class->type), sum);
        sum.holder = 0;
        add_to_type(sums, class->type, sum);
    }
}

static int by_holder_and_bytes(const void *a, const void *b) {
    const struct ht_holder_type *first = a, *second = b;
    if (first->holder != second->holder)
        return ht_order(first->holder, second->holder);
    int order = ht_order(second->bytes, first->bytes);
    return order ? order : ht_order(first->name, second->name);
}

// Arrays may come in a thousand shapes. Those that are a small part of their holder are summed by dtype.
static void add_types(struct building *building) {
    struct ht_capture *records = building->records;
    struct type_sums exact = {0}, merged = {0};
    sum_types(building, &exact);
    ht_vector_each (type, &exact.all) {
        int64_t least = type->holder ? records->holders.items[type->holder].bytes / 20
                                     : records->snapshots.items[SNAPSHOT].bytes / 200;
        type->shape = type->bytes < least ? 0 : type->shape;
        uint64_t key = ht_hash_mix(ht_pair(type->holder, type->name)) ^ ht_pair(type->dtype, type->shape);
        add_to_type(&merged, key, *type);
    }
    ht_vector_sort(&merged.all, by_holder_and_bytes);
    for (size_t i = 0, rank = 0; i < merged.all.count; i++) {
        struct ht_holder_type type = merged.all.items[i];
        rank = i && merged.all.items[i - 1].holder == type.holder ? rank + 1 : 0;
        if (rank >= (type.holder ? TYPES_PER_HOLDER : MOST_TYPES) || (!type.bytes && !type.count))
            continue;
        type.name = string_of(building, type.name);
        type.dtype = string_of(building, type.dtype);
        type.shape = string_of(building, type.shape);
        ht_vector_push(&records->holder_types, type);
    }
    ht_vector_free(&exact.all);
    ht_map_free(&exact.numbers);
    ht_vector_free(&merged.all);
    ht_map_free(&merged.numbers);
}

static void add_stacks(struct building *building) {
    struct ht_capture *records = building->records;
    ht_auto_vector HT_VECTOR(struct ht_holder_stack) stacks = {0};
    ht_auto_map struct ht_map numbers = {0};
    ht_vector_reserve(&stacks, MOST_STACKS);
    ht_vector_each (sample, &building->samples) {
        struct ht_holder_stack stack = {building->classes.items[sample->holder].path, sample->node};
        uint32_t *number = ht_map_insert(&numbers, ht_pair(stack.holder, stack.node));
        *number = *number ? *number : (uint32_t)ht_vector_push(&stacks, stack) + 1;
        stacks.items[*number - 1].bytes += sample->bytes;
    }
    ht_auto_vector ranking ranked = {0};
    for (uint32_t id = 0; id < stacks.count; id++) {
        bool is_lost = records->holders.items[stacks.items[id].holder].kind == HT_HOLDER_LOST;
        ht_vector_push(&ranked, (struct weighed){(double)stacks.items[id].bytes * (is_lost ? FOREMOST_WEIGHT : 1), id});
    }
    ht_vector_sort(&ranked, by_falling_weight);
    for (size_t i = 0; i < ht_min(ranked.count, (size_t)MOST_STACKS); i++)
        ht_vector_push(&records->holder_stacks, stacks.items[ranked.items[i].id]);
}

struct ht_holder_tree *ht_holder_tree_create(const void *graph, size_t size, int root, struct ht_error *error) {
    __attribute__((cleanup(ht_graph_deinit))) struct ht_graph checked;
    if (!ht_graph_init(&checked, graph, size, root, error))
        return NULL;
    struct ht_holder_tree *tree = ht_new(struct ht_holder_tree, 1);
    ht_capture_init(&tree->records);
    ht_vector_push(&tree->records.snapshots,
                   (struct ht_snapshot){.unseen_bytes = (int64_t)checked.unseen_bytes,
                                        .has_python = (checked.flags & HT_GRAPH_HAS_PYTHON) != 0,
                                        .knows_blocks = (checked.flags & HT_GRAPH_KNOWS_BLOCKS) != 0});
    struct ht_paths paths;
    ht_paths_init(&paths, &checked);
    ht_auto_free uint32_t *strings = ht_new(uint32_t, checked.texts.texts.count + 1);
    struct building building = {&tree->records, &checked,    &paths, ht_name_nodes(&paths, &checked),
                                strings,        .root = root};
    sum_nodes(&building);
    add_holders(&building);
    ht_paths_deinit(&paths);
    add_types(&building);
    add_stacks(&building);
    ht_vector_free(&building.classes);
    ht_vector_free(&building.samples);
    return tree;
}

void ht_holder_tree_destroy(struct ht_holder_tree *tree) {
    if (tree)
        ht_capture_deinit(&tree->records);
    free(tree);
}
