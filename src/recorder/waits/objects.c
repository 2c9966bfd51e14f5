#include "recorder/waits/objects.h"

#include "stack/python_frames.h"

enum { WORD = sizeof(void *), MOST_ENTRIES = 1 << 20 };

// In the keys of 3.10, whose layout is in no header that it installs.
enum { OLD_KEYS_SIZE = 8, OLD_KEYS_COUNT = 32, OLD_KEYS_INDICES = 40 };

static const struct ht_python_layout *dicts_layout;

struct entries {
    uintptr_t first_key;
    size_t count, stride;
};

static struct entries entries_of(const void *keys) {
    if (dicts_layout->minor == 10) {
        size_t size = ht_python_field(size_t, keys, OLD_KEYS_SIZE);
        size_t index_bytes = (size_t)1 << ((size > UINT8_MAX) + (size > UINT16_MAX));
        return (struct entries){(uintptr_t)keys + OLD_KEYS_INDICES + size * index_bytes + WORD,
                                ht_python_field(size_t, keys, OLD_KEYS_COUNT), 3 * (size_t)WORD};
    }
    size_t hash_bytes = ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_KIND) ? 0 : WORD;
    size_t index_bytes = (size_t)1 << ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_INDEX_SHIFT) % 32;
    return (struct entries){(uintptr_t)keys + HT_PYTHON_KEYS_INDICES + index_bytes + hash_bytes,
                            ht_python_field(size_t, keys, HT_PYTHON_KEYS_COUNT), 2 * (size_t)WORD + hash_bytes};
}

static int next_entry(const void *dict, ptrdiff_t *position, const void **key, const void **value) {
    size_t header = dicts_layout->object_header;
    struct entries entries = entries_of(ht_python_pointer(dict, header + HT_PYTHON_DICT_KEYS));
    // An instance's dict may share its keys, and have its values apart.
    const void *values = ht_python_pointer(dict, header + HT_PYTHON_DICT_VALUES);
    size_t first_value = dicts_layout->minor >= 13 ? HT_PYTHON_INLINE_VALUES : 0;
    for (size_t at = (size_t)*position; at < ht_min(entries.count, (size_t)MOST_ENTRIES); at++) {
        *key = ht_python_pointer(entries.first_key, at * entries.stride);
        *value = values ? ht_python_pointer(values, first_value + at * WORD)
                        : ht_python_pointer(entries.first_key, at * entries.stride + WORD);
        *position = (ptrdiff_t)at + 1;
        if (*key && *value)
            return true;
    }
    return false;
}

ht_python_dict_next *ht_remote_dict_next(const struct ht_python_layout *layout) {
    dicts_layout = layout;
    return next_entry;
}

const void *ht_remote_item(const struct ht_python_layout *layout, const void *dict, const char *name) {
    bool is_dict = ht_python_has_flag(layout, dict, HT_PYTHON_FLAG_DICT);
    return is_dict ? ht_python_item(layout, ht_remote_dict_next(layout), dict, name) : NULL;
}

const void *ht_remote_global(const struct ht_python_layout *layout, const void *module, const char *name) {
    if (!ht_python_is_a(layout, module, "module"))
        return NULL;
    return ht_remote_item(layout, ht_python_pointer(module, layout->object_header + HT_PYTHON_MODULE_DICT), name);
}

// Patch releases move the interpreter's own pointer to it. But the spec of the builtins is of a class in
// importlib._bootstrap, which has sys among its globals.
const void *ht_remote_sys_modules(const struct ht_python_layout *layout, const void *frame) {
    size_t header = layout->object_header;
    const void *spec = ht_remote_item(layout, ht_python_pointer(frame, layout->frame_builtins), "__spec__");
    if (!ht_python_is_a(layout, spec, "ModuleSpec"))
        return NULL;
    const void *methods = ht_python_pointer(ht_python_pointer(spec, header - WORD), header + HT_PYTHON_TYPE_DICT);
    const void *init = ht_remote_item(layout, methods, "__init__");
    if (!ht_python_is_a(layout, init, "function"))
        return NULL;
    const void *globals = ht_python_pointer(init, header + HT_PYTHON_FUNCTION_GLOBALS);
    return ht_remote_global(layout, ht_remote_item(layout, globals, "sys"), "modules");
}
