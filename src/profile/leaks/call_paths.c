#include "profile/leaks/call_paths.h"

#include "base/hash.h"

static struct ht_call_path extended(const struct ht_call_path *path, uint32_t line) {
    return (struct ht_call_path){line, path->line, (uint32_t)ht_hash_mix(ht_pair(path->hash, line))};
}

static void descend(const struct ht_places *places, struct ht_call_path *path, uint32_t id) {
    const struct ht_place *place = ht_place_at(places, id);
    if (id != path->line && place->role >= ht_place_at(places, path->line)->role)
        *path = extended(path, id);
    else if (place->kind == HT_FRAME_PYTHON && place->role == HT_ROLE_INTERPRETER)
        path->is_importing = true;
}

struct ht_call_path *ht_call_paths_of(const struct ht_stacks *stacks) {
    const struct ht_places *places = &stacks->places;
    const struct ht_capture *capture = places->capture;
    struct ht_call_path *paths = ht_new(struct ht_call_path, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        struct ht_call_path path = paths[node.parent];
        for (struct ht_place_range span = ht_places_of_frame(places, node.frame); span.first < span.end;)
            descend(places, &path, *span.first++);
        // A process's own code takes over from the line that started the process, even with a lower role.
        uint32_t best = stacks->ends[id].best;
        bool takes_over = stacks->ends[id].starter && best != path.line && ht_place_is_own(ht_place_at(places, best));
        paths[id] = takes_over ? extended(&path, best) : path;
    }
    return paths;
}
