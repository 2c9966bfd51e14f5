#include "holders/paths.h"

#include "base/hash.h"
#include "profile/roles.h"

// Deep paths may take only half of the room, so that a wide structure leaves some for the globals after it.
enum { PATH_BITS = 64 - 2 * HT_GRAPH_ID_BITS, MOST_PATHS = 1 << PATH_BITS, MOST_DEPTH = 24, SHALLOW_DEPTH = 3 };

void ht_paths_init(struct ht_paths *paths, const struct ht_graph *graph) {
    *paths = (struct ht_paths){graph};
    ht_vector_resize(&paths->all, 1);
    ht_vector_resize(&paths->sets, 1);
}

void ht_paths_deinit(struct ht_paths *paths) {
    ht_vector_free(&paths->all);
    ht_vector_free(&paths->sets);
    struct ht_map *maps[] = {&paths->steps, &paths->children, &paths->set_ids, &paths->unions, &paths->shared};
    for (size_t i = 0; i < HT_COUNT(maps); i++)
        ht_map_free(maps[i]);
}

static uint64_t key_of(uint32_t path, uint32_t label, uint32_t type) {
    return ((uint64_t)path << HT_GRAPH_ID_BITS | label) << HT_GRAPH_ID_BITS | type;
}

static bool has_room_under(const struct ht_paths *paths, uint32_t parent) {
    unsigned depth = paths->all.items[parent].depth;
    return depth < MOST_DEPTH && paths->all.count < (depth < SHALLOW_DEPTH ? MOST_PATHS : MOST_PATHS / 2);
}

static enum ht_path_source source_of_root(const struct ht_paths *paths, const struct ht_path *root) {
    const struct ht_edge_label *label = &paths->graph->labels.items[root->label];
    const char *file = ht_dictionary_text(&paths->graph->texts, label->file);
    bool is_own = *file && label->name && ht_role_of_python_file(file) > HT_ROLE_LIBRARY;
    switch (root->kind) {
    case HT_HOLDER_MODULE:
        is_own |= strcmp(ht_dictionary_text(&paths->graph->texts, label->name), "__main__") == 0;
        return is_own ? HT_FROM_OWN_NAME : HT_FROM_LIBRARY;
    case HT_HOLDER_LOCAL:
        return is_own ? HT_FROM_OWN_NAME : HT_FROM_CALL;
    case HT_HOLDER_NATIVE_GLOBAL:
        return label->name ? HT_FROM_LIBRARY : HT_FROM_RUNTIME;
    case HT_HOLDER_NATIVE_STACK:
    case HT_HOLDER_NATIVE_CODE:
        return HT_FROM_CALL;
    default:
        return HT_FROM_RUNTIME;
    }
}

static uint32_t add_path(struct ht_paths *paths, struct ht_path path) {
    const struct ht_path *parent = &paths->all.items[path.parent];
    // A module counts for no step, so that a global is as near as a local.
    path.depth = (uint8_t)(parent->depth + (path.parent || path.kind != HT_HOLDER_MODULE));
    path.source = path.parent ? parent->source : (uint8_t)source_of_root(paths, &path);
    bool is_in_collection = path.kind == HT_HOLDER_ITEM || path.kind == HT_HOLDER_KEY || path.kind == HT_HOLDER_WITHIN;
    if (path.source == HT_FROM_CALL && path.parent && !is_in_collection)
        path.source = HT_FROM_LIBRARY;
    return (uint32_t)ht_vector_push(&paths->all, path);
}

static uint32_t child_of(struct ht_paths *paths, struct ht_path path, uint64_t key) {
    uint32_t known = ht_map_get(&paths->children, key);
    if (known || !has_room_under(paths, path.parent))
        return known ? known : path.parent;
    return *ht_map_insert(&paths->children, key) = add_path(paths, path);
}

// Lists and trees have one path for all their nodes. Containers in containers are no such structure, and stay apart.
static uint32_t earlier_of_type(const struct ht_paths *paths, uint32_t from, unsigned kind, uint32_t type) {
    for (uint32_t id = from; id && type; id = paths->all.items[id].parent) {
        const struct ht_path *path = &paths->all.items[id];
        if (path->type == type && kind != HT_HOLDER_ITEM && kind != HT_HOLDER_KEY && path->kind != HT_HOLDER_MODULE)
            return id;
        kind = path->kind;
    }
    return 0;
}

static uint32_t find_step(struct ht_paths *paths, uint32_t from, uint32_t label, uint32_t type) {
    unsigned kind = label ? paths->graph->labels.items[label].kind : HT_HOLDER_WITHIN;
    if (kind == HT_HOLDER_WITHIN && !from)
        return child_of(paths, (struct ht_path){.kind = HT_HOLDER_NATIVE_CODE}, key_of(0, 0, 0));
    if (kind == HT_HOLDER_WITHIN && paths->graph->types.items[type].is_native)
        return from;
    uint32_t earlier = earlier_of_type(paths, from, kind, type);
    if (earlier) {
        paths->all.items[earlier].repeats = true;
        return earlier;
    }
    if (kind == HT_HOLDER_WITHIN)
        return child_of(paths, (struct ht_path){from, 0, type, .kind = HT_HOLDER_WITHIN}, key_of(from, 0, type));
    return child_of(paths, (struct ht_path){from, label, type, .kind = (uint8_t)kind}, key_of(from, label, 0));
}

static uint32_t step(struct ht_paths *paths, uint32_t from, uint32_t label, uint32_t type) {
    unsigned kind = paths->all.items[from].kind;
    if (kind == HT_HOLDER_GARBAGE || kind == HT_HOLDER_LOST)
        return from;
    uint32_t *known = ht_map_insert(&paths->steps, key_of(from, label, type));
    if (!*known)
        *known = find_step(paths, from, label, type) + 1;
    return *known - 1;
}

uint32_t ht_path_step(struct ht_paths *paths, uint32_t from, uint32_t label, uint32_t type) {
    return label || !from ? step(paths, from, label, type) : from;
}

uint32_t ht_path_within_of(struct ht_paths *paths, uint32_t from, uint32_t type) {
    return from ? step(paths, from, HT_NO_LABEL, type) : 0;
}

uint32_t ht_path_of_cycles(struct ht_paths *paths, uint32_t garbage) {
    return child_of(paths, (struct ht_path){garbage, .kind = HT_HOLDER_CYCLE}, key_of(garbage, 0, 0));
}

static uint32_t rank_of(const struct ht_path *path) {
    return (uint32_t)path->source << 16 | (uint32_t)path->depth << 1 | (path->kind != HT_HOLDER_ATTRIBUTE);
}

// Names decide between equals, so that two snapshots agree on which sharer is first.
bool ht_path_is_more_telling(const struct ht_paths *paths, uint32_t path, uint32_t other) {
    const struct ht_path *all = paths->all.items;
    int order = ht_order(rank_of(&all[path]), rank_of(&all[other]));
    for (uint32_t a = path, b = other; !order && a != b; a = all[a].parent, b = all[b].parent)
        order = strcmp(ht_path_name(paths, a), ht_path_name(paths, b));
    return order ? order < 0 : path < other;
}

struct wanted_set {
    const struct ht_paths *paths;
    const struct ht_sharers *set;
};

static bool is_wanted_set(const void *context, uint32_t id) {
    const struct wanted_set *wanted = context;
    return memcmp(&wanted->paths->sets.items[id], wanted->set, sizeof *wanted->set) == 0;
}

static uint32_t id_of_set(struct ht_paths *paths, struct ht_sharers set) {
    uint32_t *id = ht_map_insert_by_hash(&paths->set_ids, ht_hash_bytes(&set, sizeof set), is_wanted_set,
                                         &(struct wanted_set){paths, &set});
    return *id = *id ? *id : (uint32_t)ht_vector_push(&paths->sets, set);
}

uint32_t ht_sharers_of_one(struct ht_paths *paths, uint32_t path) {
    return id_of_set(paths, (struct ht_sharers){{path}, .has_more = !path});
}

static bool is_at_or_under(const struct ht_paths *paths, uint32_t path, uint32_t above) {
    while (path > above)
        path = paths->all.items[path].parent;
    return path == above;
}

static bool is_call(const struct ht_paths *paths, uint32_t path) {
    return paths->all.items[path].source == HT_FROM_CALL;
}

// Whoever drops `CACHE[*]` drops `CACHE[*].next` too, so the longer path need not be named.
static void add_sharer(const struct ht_paths *paths, struct ht_sharers *set, uint32_t path) {
    uint32_t kept[HT_MOST_SHARERS + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < HT_MOST_SHARERS && set->paths[i]; i++) {
        if (is_at_or_under(paths, path, set->paths[i]))
            return;
        if (!is_at_or_under(paths, set->paths[i], path))
            kept[count++] = set->paths[i];
    }
    for (; count && ht_path_is_more_telling(paths, path, kept[count - 1]); count--)
        kept[count] = kept[count - 1];
    kept[count] = path;
    memcpy(set->paths, kept, sizeof set->paths);
    if (kept[HT_MOST_SHARERS])
        *(is_call(paths, kept[HT_MOST_SHARERS]) ? &set->has_more_calls : &set->has_more) = true;
}

static void drop_calls(const struct ht_paths *paths, struct ht_sharers *set) {
    for (size_t i = 0; i < HT_MOST_SHARERS; i++)
        set->paths[i] = is_call(paths, set->paths[i]) ? 0 : set->paths[i];
    set->has_more_calls = false;
}

uint32_t ht_sharers_union(struct ht_paths *paths, uint32_t set, uint32_t other) {
    if (!set || !other || set == other)
        return set ? set : other;
    uint32_t *known = ht_map_insert(&paths->unions, ht_pair(set, other));
    if (*known)
        return *known;
    struct ht_sharers sum = paths->sets.items[set], added = paths->sets.items[other];
    for (size_t i = 0; i < HT_MOST_SHARERS && added.paths[i]; i++)
        add_sharer(paths, &sum, added.paths[i]);
    sum.has_more |= added.has_more;
    sum.has_more_calls |= added.has_more_calls;
    if (sum.paths[0] && paths->all.items[sum.paths[0]].source == HT_FROM_OWN_NAME)
        drop_calls(paths, &sum);
    return *known = id_of_set(paths, sum);
}

uint32_t ht_path_shared_by(struct ht_paths *paths, uint32_t dominator, uint32_t set, uint32_t type) {
    const struct ht_sharers *sharers = &paths->sets.items[set];
    uint32_t first = sharers->paths[0];
    if (first && !sharers->paths[1] && !sharers->has_more && !sharers->has_more_calls)
        return first;
    uint32_t known = ht_map_get(&paths->shared, ht_pair(dominator, set));
    if (known && !paths->all.items[known].type)
        paths->all.items[known].type = type;
    if (known || !first || !has_room_under(paths, dominator))
        return known ? known : dominator;
    uint32_t id = add_path(paths, (struct ht_path){dominator, 0, type, set, HT_HOLDER_SHARED});
    struct ht_path *path = &paths->all.items[id];
    path->depth = ht_max(path->depth, paths->all.items[first].depth);
    path->source = paths->all.items[first].source;
    return *ht_map_insert(&paths->shared, ht_pair(dominator, set)) = id;
}
