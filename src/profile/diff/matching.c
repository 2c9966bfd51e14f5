#include "profile/diff/matching.h"

#include "base/hash.h"
#include "base/text.h"

enum side { OLD, NEW, SIDE_COUNT };

// Bits: what two lines must have in common.
enum { PATH = 1, FILE_NAME = 2, FUNCTION = 4, SOURCE = 8 };

// Each pass takes the lines that those before it left: a moved line, another checkout, a renamed function, a renamed
// file, and then an edited line or one without its text.
static const unsigned passes[] = {PATH | FUNCTION | SOURCE, FILE_NAME | FUNCTION | SOURCE,
                                  FILE_NAME | SOURCE,       FUNCTION | SOURCE,
                                  PATH | FUNCTION,          FILE_NAME | FUNCTION};

typedef HT_VECTOR(const struct ht_line *) line_list;

struct matcher {
    const struct ht_line *lines[SIDE_COUNT];
    size_t counts[SIDE_COUNT];
    uint32_t *matches[SIDE_COUNT];
    line_list alike[SIDE_COUNT]; // The unmatched lines that have one key.
};

static const char *portable_path(const struct ht_places *places, const char *path) {
    const char *within = ht_path_within_python(path);
    if (within || *path != '/')
        return within ? within : path;
    within = ht_path_within(path, ht_run_folder(places->capture));
    if (within)
        return within;
    const char *name = ht_base_name(path), *slash = memrchr(path, '/', (size_t)(name - path) - 1);
    return slash ? slash + 1 : name;
}

struct ht_line ht_line_of(const struct ht_places *places, const struct ht_place *place) {
    return (struct ht_line){portable_path(places, ht_place_path(places, place)),
                            ht_places_name(places, place->function), ht_place_source(places, place), place->line};
}

static uint64_t with_text(uint64_t hash, const char *text) {
    return ht_hash_mix(hash + ht_hash_bytes(text, strlen(text)));
}

uint64_t ht_line_hash(const struct ht_line *line) {
    return with_text(with_text(with_text(0, line->file), line->function), line->source);
}

// False if the line has too little to go by in this pass.
static bool key_of(const struct ht_line *line, unsigned parts, uint64_t *key) {
    if (parts & SOURCE && !*line->source && (line->number || !(parts & FUNCTION)))
        return false;
    if (!(parts & (PATH | FILE_NAME)) && !*line->function)
        return false;
    *key = parts & (PATH | FILE_NAME) ? with_text(0, parts & PATH ? line->file : ht_base_name(line->file)) : 0;
    *key = parts & FUNCTION ? with_text(*key, line->function) : *key;
    *key = parts & SOURCE ? with_text(*key, line->source) : *key;
    return true;
}

static void pair(struct matcher *matcher, const struct ht_line *old, const struct ht_line *new) {
    matcher->matches[OLD][old - matcher->lines[OLD]] = (uint32_t)(new - matcher->lines[NEW]);
    matcher->matches[NEW][new - matcher->lines[NEW]] = (uint32_t)(old - matcher->lines[OLD]);
}

static int by_number(const void *a, const void *b) {
    const struct ht_line *first = *(const struct ht_line *const *)a, *second = *(const struct ht_line *const *)b;
    return ht_order(first->number, second->number) ?: ht_order(first, second);
}

static int by_value(const void *a, const void *b) {
    const struct ht_line *first = *(const struct ht_line *const *)a, *second = *(const struct ht_line *const *)b;
    return ht_order(first->value, second->value) ?: by_number(a, b);
}

// Leaves out those that have been paired meanwhile.
static void sort_alike(struct matcher *matcher, int compare(const void *, const void *)) {
    for (enum side side = OLD; side < SIDE_COUNT; side++) {
        line_list *list = &matcher->alike[side];
        ht_vector_keep(line, list, matcher->matches[side][*line - matcher->lines[side]] == HT_NO_MATCH);
        ht_vector_sort(list, compare);
    }
}

static bool are_close(const struct ht_line *old, const struct ht_line *new) {
    return 0.8 * (double)ht_max(old->value, new->value) <= (double)ht_min(old->value, new->value);
}

enum action { WEIGH, PAIR_CLOSE, PAIR_ALL };

// Visits the lines that are `shift` apart, and returns how well they agree.
static double follow_shift(struct matcher *matcher, int64_t shift, enum action action) {
    const line_list *old = &matcher->alike[OLD], *new = &matcher->alike[NEW];
    double agreement = 0;
    for (size_t i = 0, j = 0; i < old->count && j < new->count;) {
        int order = ht_order(old->items[i]->number + shift, (int64_t)new->items[j]->number);
        if (!order)
            agreement += 1 + (double)ht_min(old->items[i]->value, new->items[j]->value);
        if (!order && (action == PAIR_ALL || (action == PAIR_CLOSE && are_close(old->items[i], new->items[j]))))
            pair(matcher, old->items[i], new->items[j]);
        i += order <= 0;
        j += order >= 0;
    }
    return agreement;
}

// The number of the first, the last and the largest of a sorted list.
static void find_landmarks(const line_list *list, int64_t *numbers) {
    const struct ht_line *largest = list->items[0];
    ht_vector_each (line, list)
        largest = (*line)->value > largest->value ? *line : largest;
    numbers[0] = list->items[0]->number;
    numbers[1] = list->items[list->count - 1]->number;
    numbers[2] = largest->number;
}

static int64_t likeliest_shift(struct matcher *matcher) {
    int64_t old[3], new[3], best = 0;
    find_landmarks(&matcher->alike[OLD], old);
    find_landmarks(&matcher->alike[NEW], new);
    for (size_t i = 0; i < HT_COUNT(old); i++)
        if (follow_shift(matcher, new[i] - old[i], WEIGH) > follow_shift(matcher, best, WEIGH))
            best = new[i] - old[i];
    return best;
}

static void pair_close_values(struct matcher *matcher) {
    const line_list *old = &matcher->alike[OLD], *new = &matcher->alike[NEW];
    for (size_t i = old->count, j = new->count; i && j && old->items[i - 1]->value && new->items[j - 1]->value;) {
        if (are_close(old->items[i - 1], new->items[j - 1]))
            pair(matcher, old->items[--i], new->items[--j]);
        else if (old->items[i - 1]->value > new->items[j - 1]->value)
            i--;
        else
            j--;
    }
}

// Lines of one function, with nothing but their numbers and values to tell them by.
static void pair_by_shape(struct matcher *matcher) {
    int64_t shift = likeliest_shift(matcher);
    follow_shift(matcher, shift, PAIR_CLOSE);
    sort_alike(matcher, by_value);
    pair_close_values(matcher);
    sort_alike(matcher, by_number);
    follow_shift(matcher, shift, PAIR_ALL);
}

static void pair_alike(struct matcher *matcher, unsigned parts) {
    const line_list *old = &matcher->alike[OLD], *new = &matcher->alike[NEW];
    if (old->count > 1 || new->count > 1)
        sort_alike(matcher, by_number);
    // Lines that read the same stay in order, unless some have come or gone.
    bool goes_by_shape = old->count + new->count > 2 && (!(parts & SOURCE) || old->count != new->count);
    if (goes_by_shape) {
        pair_by_shape(matcher);
        sort_alike(matcher, by_number);
    }
    for (size_t i = 0; (!goes_by_shape || parts & SOURCE) && i < ht_min(old->count, new->count); i++)
        pair(matcher, old->items[i], new->items[i]);
}

static void make_pass(struct matcher *matcher, unsigned parts) {
    // A key's lines are chained on each side, by their indexes plus 1.
    struct chains {
        uint32_t last[SIDE_COUNT];
    };
    ht_auto_vector HT_VECTOR(struct chains) chains = {0};
    ht_auto_map struct ht_map chain_ids = {0};
    uint32_t *earlier[SIDE_COUNT];
    ht_vector_resize(&chains, 1);
    for (enum side side = OLD; side < SIDE_COUNT; side++) {
        earlier[side] = ht_new(uint32_t, matcher->counts[side]);
        for (uint32_t index = 0; index < matcher->counts[side]; index++) {
            uint64_t key;
            if (matcher->matches[side][index] != HT_NO_MATCH || !key_of(&matcher->lines[side][index], parts, &key))
                continue;
            uint32_t *id = ht_map_insert(&chain_ids, key);
            if (!*id)
                *id = (uint32_t)ht_vector_push(&chains, (struct chains){0});
            earlier[side][index] = chains.items[*id].last[side];
            chains.items[*id].last[side] = index + 1;
        }
    }
    ht_vector_each (chain, &chains) {
        if (!chain->last[OLD] || !chain->last[NEW])
            continue;
        for (enum side side = OLD; side < SIDE_COUNT; side++) {
            matcher->alike[side].count = 0;
            for (uint32_t link = chain->last[side]; link; link = earlier[side][link - 1])
                ht_vector_push(&matcher->alike[side], &matcher->lines[side][link - 1]);
        }
        pair_alike(matcher, parts);
    }
    ht_free_all(earlier[OLD], earlier[NEW]);
}

uint32_t *ht_match_lines(const struct ht_line *old, size_t old_count, const struct ht_line *new, size_t new_count) {
    struct matcher matcher = {{old, new}, {old_count, new_count}};
    for (enum side side = OLD; side < SIDE_COUNT; side++) {
        matcher.matches[side] = ht_new(uint32_t, matcher.counts[side]);
        memset(matcher.matches[side], 0xff, matcher.counts[side] * sizeof(uint32_t));
    }
    for (size_t pass = 0; pass < HT_COUNT(passes); pass++)
        make_pass(&matcher, passes[pass]);
    ht_vectors_free(&matcher.alike[OLD], &matcher.alike[NEW]);
    free(matcher.matches[NEW]);
    return matcher.matches[OLD];
}

// An address stands in for the number of a line without one.
static struct ht_line *lines_of_places(const struct ht_places *places, const int64_t *values) {
    struct ht_line *lines = ht_new(struct ht_line, places->all.count);
    for (uint32_t id = 1; id < places->all.count; id++) {
        const struct ht_place *place = ht_place_at(places, id);
        lines[id - 1] = ht_line_of(places, place);
        lines[id - 1].number = place->line ? place->line : place->address;
        lines[id - 1].value = values[id];
    }
    return lines;
}

uint32_t *ht_match_places(const struct ht_places *old, const int64_t *old_values, const struct ht_places *new,
                          const int64_t *new_values) {
    ht_auto_free struct ht_line *old_lines = lines_of_places(old, old_values),
                                *new_lines = lines_of_places(new, new_values);
    ht_auto_free uint32_t *matches = ht_match_lines(old_lines, old->all.count - 1, new_lines, new->all.count - 1);
    uint32_t *ids = ht_new(uint32_t, old->all.count);
    for (size_t id = 1; id < old->all.count; id++)
        ids[id] = matches[id - 1] == HT_NO_MATCH ? 0 : matches[id - 1] + 1;
    return ids;
}
