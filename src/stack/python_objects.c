#include "stack/python_objects.h"

#include <string.h>

#include "stack/python_frames.h"

static const char *type_fields(const struct ht_python_layout *layout, const void *object) {
    return (const char *)(ht_python_field(uintptr_t, object, layout->object_header - sizeof(void *)) +
                          layout->object_header);
}

bool ht_python_has_flag(const struct ht_python_layout *layout, const void *object, uint64_t flag) {
    return object && ht_python_field(uint64_t, type_fields(layout, object), HT_PYTHON_TYPE_FLAGS) & flag;
}

bool ht_python_is_a(const struct ht_python_layout *layout, const void *object, const char *type_name) {
    const void *name = object ? ht_python_pointer(type_fields(layout, object), HT_PYTHON_TYPE_NAME) : NULL;
    for (size_t i = 0; name && ht_python_field(char, name, i) == type_name[i]; i++)
        if (!type_name[i])
            return true;
    return false;
}

bool ht_python_matches(const struct ht_python_layout *layout, const void *string, enum ht_python_match match,
                       const char *sought) {
    if (!ht_python_has_flag(layout, string, HT_PYTHON_FLAG_STRING))
        return false;
    char text[512];
    size_t length = ht_python_string(layout, string, text, sizeof text), wanted = strlen(sought);
    return (match == HT_MATCH_WHOLE ? length == wanted : length >= wanted) &&
           memcmp(text + length - wanted, sought, wanted) == 0;
}

const void *ht_python_item(const struct ht_python_layout *layout, ht_python_dict_next *next, const void *dict,
                           const char *name) {
    const void *key, *value;
    for (ptrdiff_t position = 0; dict && next(dict, &position, &key, &value);)
        if (ht_python_matches(layout, key, HT_MATCH_WHOLE, name))
            return value;
    return NULL;
}

// An instance without a dict has an array of values, in the order of the keys that its class keeps.
static const void *attribute_in_values(const struct ht_python_layout *layout, const void *object, uintptr_t values,
                                       const char *name) {
    const void *keys = ht_python_pointer(type_fields(layout, object) - layout->object_header, layout->type_cached_keys);
    if (!keys || !values)
        return NULL;
    size_t entries = HT_PYTHON_KEYS_INDICES + ((size_t)1 << ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_INDEX_SHIFT));
    for (size_t i = 0; i < ht_python_field(size_t, keys, HT_PYTHON_KEYS_COUNT); i++)
        if (ht_python_matches(layout, ht_python_pointer(keys, entries + i * 2 * sizeof(void *)), HT_MATCH_WHOLE, name))
            return ht_python_pointer(values, i * sizeof(void *));
    return NULL;
}

const void *ht_python_attribute(const struct ht_python_layout *layout, ht_python_dict_next *next, const void *object,
                                const char *name) {
    const char *type = type_fields(layout, object);
    if (!layout->object_dict || !ht_python_has_flag(layout, object, HT_PYTHON_FLAG_MANAGED_DICT)) {
        intptr_t offset = ht_python_field(intptr_t, type, HT_PYTHON_TYPE_DICTOFFSET);
        return offset > 0 ? ht_python_item(layout, next, ht_python_pointer(object, offset), name) : NULL;
    }
    uintptr_t dict = ht_python_field(uintptr_t, object, layout->object_dict);
    if (layout->minor == 12 && dict & 1)
        return attribute_in_values(layout, object, dict + 1, name);
    if (dict)
        return ht_python_item(layout, next, (const void *)dict, name);
    if (layout->minor == 11)
        return attribute_in_values(layout, object, ht_python_field(uintptr_t, object, layout->object_dict - 8), name);
    if (layout->minor == 12 || !ht_python_has_flag(layout, object, HT_PYTHON_FLAG_INLINE_VALUES))
        return NULL;
    size_t object_size = ht_python_field(size_t, type, HT_PYTHON_TYPE_BASICSIZE);
    return attribute_in_values(layout, object, (uintptr_t)object + object_size + HT_PYTHON_INLINE_VALUES, name);
}

static bool is_method_of_thread(const struct ht_python_layout *layout, const void *name) {
    size_t unqualified = layout->minor == 10 ? strlen("Thread.") : 0;
    return ht_python_matches(layout, name, HT_MATCH_WHOLE, &"Thread.start"[unqualified]) ||
           ht_python_matches(layout, name, HT_MATCH_WHOLE, &"Thread._bootstrap"[unqualified]);
}

size_t ht_python_thread_name(const struct ht_python_layout *layout, ht_python_dict_next *dict_next, const void *frame,
                             char *name, size_t capacity) {
    struct ht_python_location location;
    if (!ht_python_location(layout, frame, &(struct ht_python_bookmark){0}, &location) ||
        !ht_python_matches(layout, location.file, HT_MATCH_ENDING, "/threading.py") ||
        !is_method_of_thread(layout, location.name))
        return 0;
    const void *thread = (const void *)(ht_python_field(uintptr_t, frame, layout->frame_locals) & ~(uintptr_t)3);
    const void *string = thread ? ht_python_attribute(layout, dict_next, thread, "_name") : NULL;
    return ht_python_has_flag(layout, string, HT_PYTHON_FLAG_STRING) ? ht_python_string(layout, string, name, capacity)
                                                                     : 0;
}
