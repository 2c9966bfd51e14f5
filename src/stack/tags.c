#include "stack/tags.h"

enum { WORD = sizeof(void *), BITS_PER_LEVEL = 5, LEVELS = 8 };

// The types are hamt_array_node, hamt_bitmap_node and hamt_collision_node.
static char kind_of_node(const struct ht_python_layout *layout, const void *node) {
    const void *type = ht_python_pointer(node, layout->object_header - WORD);
    return ht_python_field(char, ht_python_pointer(type, layout->object_header + HT_PYTHON_TYPE_NAME), strlen("hamt_"));
}

static const void *in_collisions(const struct ht_python_layout *layout, const void *node, const void *variable) {
    size_t pairs = layout->object_header + HT_PYTHON_CONTEXT_PAIRS;
    for (size_t i = 0; i < ht_python_field(size_t, node, layout->object_header + HT_PYTHON_SIZE); i += 2)
        if (ht_python_pointer(node, pairs + i * WORD) == variable)
            return ht_python_pointer(node, pairs + (i + 1) * WORD);
    return NULL;
}

// A context's variables are in a trie whose nodes never change, and only its own thread replaces the root. So that
// thread may read it at any instruction, without the GIL.
static const void *value_in(const struct ht_python_layout *layout, const void *context, const void *variable,
                            uint32_t hash) {
    const size_t header = layout->object_header;
    const void *variables = ht_python_pointer(context, header + HT_PYTHON_CONTEXT_VARIABLES);
    const void *node = variables ? ht_python_pointer(variables, header + HT_PYTHON_HAMT_ROOT) : NULL;
    for (unsigned level = 0; node && level < LEVELS; level++, hash >>= BITS_PER_LEVEL) {
        char kind = kind_of_node(layout, node);
        size_t position = hash % (1U << BITS_PER_LEVEL);
        if (kind == 'c')
            return in_collisions(layout, node, variable);
        if (kind == 'a') {
            node = ht_python_pointer(node, header + position * WORD);
            continue;
        }
        uint32_t bitmap = ht_python_field(uint32_t, node, header + HT_PYTHON_HAMT_BITMAP), bit = 1U << position;
        if (!(bitmap & bit))
            return NULL;
        size_t pair = header + HT_PYTHON_CONTEXT_PAIRS + (size_t)__builtin_popcount(bitmap & (bit - 1)) * 2 * WORD;
        const void *key = ht_python_pointer(node, pair);
        node = ht_python_pointer(node, pair + WORD);
        if (key)
            return key == variable ? node : NULL;
    }
    return NULL;
}

uint16_t ht_tags_in_context(const struct ht_tags *tags, const struct ht_python_layout *layout, const void *context) {
    const void *variable = context ? ht_python_pointer(tags, offsetof(struct ht_tags, variable)) : NULL;
    const void *value = variable ? value_in(layout, context, variable, ht_peek(uint32_t, &tags->variable_hash)) : NULL;
    if (!value)
        return 0;
    const void *id = ht_python_pointer(value, layout->tuple_items);
    return ht_python_field(uint16_t, id, layout->object_header + HT_PYTHON_BYTES_DATA) % HT_MOST_TAG_SETS;
}

static void add_set(const struct ht_tags *tags, uint16_t id, struct ht_tag_list *list) {
    size_t first = list->count;
    while (id && list->count - first < HT_MOST_TAG_KEYS) {
        struct ht_tag_set set = ht_peek(struct ht_tag_set, &tags->sets[id % HT_MOST_TAG_SETS]);
        for (size_t at = list->count++; at > first; at--)
            list->ids[at] = list->ids[at - 1];
        list->ids[first] = set.tag % HT_MOST_TAGS;
        id = set.parent;
    }
}

struct ht_tag_list ht_tags_in_sets(const struct ht_tags *tags, union ht_tag_sets sets) {
    struct ht_tag_list list = {0};
    add_set(tags, sets.native, &list);
    add_set(tags, sets.python, &list);
    return list;
}
