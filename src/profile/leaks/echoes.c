// CPython hands the block of a freed tuple, list, dict or float to the next one that is made, and tells no allocator.
// So a leak keeps blocks that its healthy twin allocated and freed, and the twin seems to grow: it echoes the leak.
#include "profile/leaks/suspects.h"

#include "base/hash.h"

#define LARGEST_RECYCLED_BYTES 256

// An echo comes of a faster leak, and only the fastest parts are compared with the others.
enum { MOST_SOURCES = 8 };

// The rows of one call path under one set of tags.
struct part {
    uint64_t key;
    struct ht_row_set set; // Those that are in a growing suspect.
    const struct ht_row_histories *histories;
    double grown_bytes;
};

struct search {
    const struct ht_inquiry *inquiry;
    uint64_t *keys;         // For each row.
    struct ht_map part_ids; // From a key to an index in `allocated_bytes`, plus 1.
    HT_VECTOR(double) allocated_bytes;
    struct ht_map allocations; // A set: a key mixed with each Python function in which its rows allocated.
};

// The agent follows recycled objects at the exact level, from Python 3.13.
static bool follows_recycling(const struct ht_capture *capture) {
    if (ht_capture_run(capture)->level != HT_LEVEL_EXACT)
        return false;
    ht_vector_each (symbol, &capture->symbols) {
        const char *folder = strstr(ht_capture_string(capture, symbol->file), "/lib/python3.");
        if (folder)
            return strtol(strchr(folder, '.') + 1, NULL, 10) >= 13;
    }
    return false;
}

// Lines would not do: one whose objects all come from a free list seems to allocate nothing.
static uint64_t function_in_part(const struct ht_capture *capture, uint64_t key, uint32_t row) {
    uint32_t node = capture->rows.items[row].node;
    while (node && capture->frames.items[capture->nodes.items[node].frame].kind != HT_FRAME_PYTHON)
        node = capture->nodes.items[node].parent;
    const struct ht_symbol *symbol =
        &capture->symbols.items[capture->frames.items[capture->nodes.items[node].frame].symbol];
    return ht_hash_mix(key + ht_pair(symbol->function, symbol->file));
}

static void index_rows(struct search *search) {
    const struct ht_capture *capture = search->inquiry->lives.capture;
    bool has_tags = ht_capture_has_tags(capture);
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        uint64_t key = ht_hash_mix(search->inquiry->paths[row->node].hash);
        struct ht_stack_tags tags = has_tags ? ht_tags_of_stack(capture, row->node) : (struct ht_stack_tags){0};
        for (size_t i = 0; i < tags.count; i++)
            key = ht_hash_mix(key + tags.frames[i]);
        search->keys[id] = key;
        uint32_t *part = ht_map_insert(&search->part_ids, key);
        *part = *part ? *part : (uint32_t)ht_vector_push(&search->allocated_bytes, 0) + 1;
        search->allocated_bytes.items[*part - 1] += (double)row->total.bytes;
        *ht_map_insert(&search->allocations, function_in_part(capture, key, id)) = 1;
    }
}

static double growth_of(const struct ht_row_histories *histories, struct ht_row_set set) {
    return ht_sketch_of(histories, set, HT_POINTS / 8).late_bytes;
}

static double kept_share(const struct search *search, const struct part *part) {
    return part->grown_bytes / fmax(search->allocated_bytes.items[ht_map_get(&search->part_ids, part->key) - 1], 1);
}

static bool may_be_recycled(const struct ht_row *row) {
    bool is_pythons = row->allocator == HT_ALLOCATOR_PYTHON_OBJECT || row->allocator == HT_ALLOCATOR_PYTHON_MEM;
    return is_pythons && (double)row->total.bytes * HT_ONE_BLOCK <= LARGEST_RECYCLED_BYTES * (double)row->total.blocks;
}

// Two lines of one call are no twins.
static bool are_of_one_call(const struct ht_inquiry *inquiry, const struct part *part, const struct part *source) {
    const struct ht_places *places = &inquiry->stacks->places;
    const struct ht_call_path *one = &inquiry->paths[places->capture->rows.items[*part->set.rows].node];
    const struct ht_call_path *other = &inquiry->paths[places->capture->rows.items[*source->set.rows].node];
    return one->line != other->line && one->caller == other->caller &&
           ht_place_at(places, one->line)->function == ht_place_at(places, other->line)->function;
}

static bool echoes(const struct search *search, const struct part *part, const struct part *source) {
    if (are_of_one_call(search->inquiry, part, source) || kept_share(search, part) > kept_share(search, source) / 2)
        return false;
    const struct ht_capture *capture = search->inquiry->lives.capture;
    double small_bytes = 0, shared_bytes = 0;
    for (uint32_t *row = part->set.rows; row < part->set.rows + part->set.count; row++) {
        double bytes = growth_of(part->histories, (struct ht_row_set){row, 1});
        small_bytes += may_be_recycled(&capture->rows.items[*row]) ? bytes : 0;
        shared_bytes += ht_map_get(&search->allocations, function_in_part(capture, source->key, *row)) ? bytes : 0;
    }
    // The rest may be the samples that happened to be live at the end.
    return small_bytes >= 0.75 * part->grown_bytes && shared_bytes >= part->grown_bytes / 2;
}

static uint64_t key_of(void *keys, uint32_t row) {
    return ((const uint64_t *)keys)[row];
}

static int fastest_first(const void *a, const void *b) {
    const struct part *first = a, *second = b;
    return ht_order(second->grown_bytes, first->grown_bytes) ?: ht_order(first->key, second->key);
}

static void mark_echoes(const struct search *search, const ht_suspect_sites *suspects) {
    ht_auto_vector HT_VECTOR(struct part) parts = {0};
    ht_vector_each (suspect, suspects) {
        if (suspect->verdict != HT_GROWING)
            continue;
        const struct ht_row_histories *histories = &search->inquiry->histories[suspect->axis];
        ht_auto_vector ht_row_sets sets = ht_row_set_divide(suspect->set, key_of, search->keys);
        ht_vector_each (set, &sets)
            ht_vector_push(&parts,
                           (struct part){search->keys[set->rows[0]], *set, histories, growth_of(histories, *set)});
    }
    ht_vector_sort(&parts, fastest_first);
    for (size_t i = 1; i < parts.count; i++) {
        const struct part *part = &parts.items[i];
        bool is_echo = false;
        for (size_t source = 0; source < ht_min(i, (size_t)MOST_SOURCES) && !is_echo; source++)
            is_echo = part->grown_bytes > 0 && echoes(search, part, &parts.items[source]);
        for (size_t row = 0; row < part->set.count; row++)
            search->inquiry->is_echo[part->set.rows[row]] = is_echo;
    }
}

void ht_doubt_echoes(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects) {
    const struct ht_capture *capture = inquiry->lives.capture;
    if (!suspects->count || follows_recycling(capture))
        return;
    struct search search = {inquiry, ht_new(uint64_t, capture->rows.count)};
    index_rows(&search);
    mark_echoes(&search, suspects);
    free(search.keys);
    ht_map_free(&search.part_ids);
    ht_vector_free(&search.allocated_bytes);
    ht_map_free(&search.allocations);
    ht_vector_each (suspect, suspects) {
        const struct ht_row_histories *histories = &inquiry->histories[suspect->axis];
        struct ht_row_set echo = ht_row_set_where(row, suspect->set, inquiry->is_echo[row]);
        suspect->is_echo = echo.count && growth_of(histories, echo) >= 0.8 * growth_of(histories, suspect->set);
        suspect->verdict = suspect->is_echo ? HT_UNSURE : suspect->verdict;
    }
}
