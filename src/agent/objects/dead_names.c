#include "agent/objects/dead_names.h"

#include "stack/python_frames.h"
#include "stack/python_objects.h"

enum { WAYS = 8, SETS = 1 << 14 };

// Parts of the strings' hashes. A forked child inherits them. Relaxed: a race loses a name at worst.
static uint32_t sets[SETS][WAYS];

// The entry that has the string, or an empty one for it, or NULL.
static uint32_t *find(const struct ht_python_layout *layout, const void *string, uint32_t *tag) {
    uint64_t hash = ht_python_field(uint64_t, string, layout->object_header + HT_PYTHON_STRING_HASH);
    *tag = (uint32_t)(hash >> 32) | 1;
    for (uint32_t *entry = sets[hash % SETS], *end = entry + WAYS; entry < end; entry++)
        if (!ht_load(*entry) || ht_load(*entry) == *tag)
            return entry;
    return NULL;
}

void ht_dead_names_add(const struct ht_python_layout *layout, const void *code) {
    if (ht_names_are_immortal(layout) ||
        !ht_python_matches(layout, ht_python_pointer(code, layout->code_name), HT_MATCH_WHOLE, "<module>"))
        return;
    const void *names = ht_python_pointer(code, layout->code_constants + sizeof(void *));
    for (size_t i = 0; names && i < ht_python_field(size_t, names, layout->object_header + HT_PYTHON_SIZE); i++) {
        uint32_t tag, *entry = find(layout, ht_python_pointer(names, layout->tuple_items + i * sizeof(void *)), &tag);
        if (entry)
            ht_store(*entry, tag);
    }
}

bool ht_dead_names_have(const struct ht_python_layout *layout, const void *string) {
    uint32_t tag, *entry = find(layout, string, &tag);
    return entry && ht_load(*entry);
}
