#include "agent/objects/sizes.h"

#include "agent/objects/address_space.h"
#include "agent/objects/frames.h"
#include "agent/objects/marks.h"
#include "agent/objects/ndarray.h"

enum { WORD = sizeof(void *) };

// The structs of these two are in no header. Offsets are from the end of the object header.
enum { DEQUE_FIRST_BLOCK = 8, DEQUE_LAST_BLOCK = 16, DEQUE_BLOCK_BYTES = 66 * WORD };
enum { ARRAY_ITEMS = 8, ARRAY_CAPACITY = 16, ARRAY_DESCRIPTION = 24 };

static uint64_t claim(uint32_t node, const void *start, uint64_t estimate) {
    return ht_claim_block(node, (uintptr_t)start, estimate);
}

static size_t item_count(const void *object, const struct ht_type *type) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    ptrdiff_t length = (ptrdiff_t)ht_length(object);
    if (type->kind == HT_KIND_INT)
        return ht_max(ht_digit_count(object), 1);
    if (layout->minor > 10 && (type->kind == HT_KIND_FRAME || type->kind == HT_KIND_GENERATOR)) {
        const void *code = ht_python_code(layout, ht_frame_of(object, type));
        return code ? ht_variable_count(code) + ht_python_field(uint32_t, code, layout->code_stack_size) : 0;
    }
    // An extension's type may have items and keep something else in place of their count.
    bool is_count = type->kind || ((size_t)length <= UINT32_MAX &&
                                   ht_can_read((uintptr_t)object, type->basic_size + (size_t)length * type->item_size));
    return is_count ? (size_t)length : 0;
}

static uint64_t block_estimate(const void *object, const struct ht_type *type) {
    if (type->kind == HT_KIND_STRING) {
        struct ht_python_characters characters = ht_python_characters(ht_interpreter.layout, object);
        if (!characters.is_apart)
            return (size_t)((const char *)characters.start - (const char *)object) +
                   (characters.count + 1) * characters.width;
    }
    uint64_t size =
        type->preheader + type->basic_size + (type->item_size ? item_count(object, type) * type->item_size : 0);
    if (ht_interpreter.layout->minor >= 13 && type->flags & HT_PYTHON_FLAG_INLINE_VALUES) {
        size_t capacity = ht_python_field(uint8_t, object, type->basic_size + HT_PYTHON_VALUES_CAPACITY);
        size += HT_PYTHON_INLINE_VALUES + capacity * WORD + ht_round_up(capacity, WORD);
    }
    return size;
}

static uint64_t string_buffers(const void *string, uint32_t node) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    struct ht_python_characters characters = ht_python_characters(layout, string);
    if (characters.is_ascii)
        return 0;
    uint64_t bytes = characters.is_apart ? claim(node, ht_python_pointer(characters.start, 0),
                                                 (characters.count + 1) * characters.width)
                                         : 0;
    return bytes + claim(node, ht_python_pointer(string, layout->ascii_data + WORD),
                         ht_python_field(size_t, string, layout->ascii_data) + 1);
}

static size_t keys_capacity(const void *keys) {
    size_t size = ht_interpreter.layout->minor == 10
                      ? ht_python_field(size_t, keys, HT_PYTHON_OLD_KEYS_SIZE)
                      : (size_t)1 << ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_SIZE_SHIFT);
    return 2 * size / 3;
}

static uint64_t keys_bytes(const void *keys, uint32_t node) {
    if (!keys || ht_interpreter_owns(keys))
        return 0;
    struct ht_dict_entries entries = ht_key_entries(keys);
    const void *const *end = entries.keys + keys_capacity(keys) * entries.key_stride - (entries.key_stride - 2);
    return claim(node, keys, (size_t)((const char *)end - (const char *)keys));
}

// The values of a dict or an instance whose keys are its class's.
static uint64_t values_bytes(const uint8_t *values, const void *keys, uint32_t node) {
    unsigned minor = ht_interpreter.layout->minor;
    if (!values || !keys)
        return 0;
    if (minor == 10)
        return claim(node, values, keys_capacity(keys) * WORD);
    if (minor >= 13) {
        size_t capacity = values[HT_PYTHON_VALUES_CAPACITY];
        return values[HT_PYTHON_VALUES_EMBEDDED]
                   ? 0
                   : claim(node, values, HT_PYTHON_INLINE_VALUES + capacity * WORD + ht_round_up(capacity, WORD));
    }
    // The last byte of the prefix is its size. The count of usable keys comes before that of the used ones.
    size_t capacity = ht_python_field(size_t, keys, HT_PYTHON_KEYS_COUNT) +
                      ht_python_field(size_t, keys, HT_PYTHON_KEYS_COUNT - WORD);
    return claim(node, values - values[-1], values[-1] + capacity * WORD);
}

static uint64_t deque_blocks(const void *deque, uint32_t node) {
    uint64_t bytes = 0;
    for (const void *block = ht_body_pointer(deque, DEQUE_FIRST_BLOCK);
         ht_can_read((uintptr_t)block, DEQUE_BLOCK_BYTES); block = ht_python_pointer(block, DEQUE_BLOCK_BYTES - WORD)) {
        uint64_t claimed = claim(node, block, DEQUE_BLOCK_BYTES);
        bytes += claimed;
        if (!claimed || block == ht_body_pointer(deque, DEQUE_LAST_BLOCK))
            break;
    }
    return bytes;
}

static uint64_t array_items(const void *array, uint32_t node) {
    // The item size follows the type code, which is one letter and from 3.15 may be several.
    const void *description = ht_body_pointer(array, ARRAY_DESCRIPTION);
    uint32_t item_size = ht_python_field(uint32_t, description, sizeof(int));
    if (item_size - 1 >= 2 * WORD)
        item_size = ht_python_field(uint32_t, description, WORD);
    return claim(node, ht_body_pointer(array, ARRAY_ITEMS), ht_body_field(size_t, array, ARRAY_CAPACITY) * item_size);
}

static uint64_t bytearray_bytes(const void *bytearray, uint32_t node) {
    const char *bytes = ht_body_pointer(bytearray, HT_PYTHON_BYTEARRAY_BYTES);
    size_t capacity = ht_body_field(size_t, bytearray, HT_PYTHON_BYTEARRAY_CAPACITY);
    // From 3.15 they are those of a bytes object that the program never sees.
    size_t prefix = ht_interpreter.layout->minor >= 15 ? ht_interpreter.header + HT_PYTHON_BYTES_DATA : 0;
    return bytes && capacity ? claim(node, bytes - prefix, capacity + prefix + !!prefix) : 0;
}

static uint64_t buffer_bytes(const void *object, const struct ht_type *type, uint32_t node) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    switch (type->kind) {
    case HT_KIND_STRING:
        return string_buffers(object, node);
    case HT_KIND_LIST: {
        // Without the GIL the items follow a copy of their capacity.
        const char *items = ht_body_pointer(object, HT_PYTHON_LIST_ITEMS);
        size_t prefix = layout->free_threaded ? WORD : 0;
        ptrdiff_t capacity = ht_body_field(ptrdiff_t, object, HT_PYTHON_LIST_CAPACITY);
        return items ? claim(node, items - prefix, prefix + (size_t)ht_max(capacity, 0) * WORD) : 0;
    }
    case HT_KIND_DICT: {
        const void *keys = ht_body_pointer(object, HT_PYTHON_DICT_KEYS),
                   *values = ht_body_pointer(object, HT_PYTHON_DICT_VALUES);
        return values && !ht_interpreter_owns(values) ? values_bytes(values, keys, node) : keys_bytes(keys, node);
    }
    case HT_KIND_SET: {
        size_t size = (ht_body_field(size_t, object, HT_PYTHON_SET_MASK) + 1) * 2 * WORD;
        const char *table = ht_body_pointer(object, HT_PYTHON_SET_TABLE);
        return (size_t)(table - (const char *)object) < type->basic_size ? 0 : claim(node, table, size);
    }
    case HT_KIND_TYPE: {
        const char *doc = ht_body_pointer(object, HT_PYTHON_TYPE_DOC);
        return keys_bytes(ht_python_pointer(object, layout->type_cached_keys), node) +
               (doc ? claim(node, doc, strlen(doc) + 1) : 0);
    }
    case HT_KIND_NDARRAY: {
        struct ht_ndarray_data data = ht_ndarray_data(object);
        size_t dimension_count = ht_body_field(uint32_t, object, HT_NDARRAY_DIMENSION_COUNT);
        return claim(node, data.start, data.size) +
               claim(node, ht_body_pointer(object, HT_NDARRAY_DIMENSIONS), dimension_count * 2 * WORD);
    }
    case HT_KIND_BYTEARRAY:
        return bytearray_bytes(object, node);
    case HT_KIND_DEQUE:
        return deque_blocks(object, node);
    case HT_KIND_ARRAY:
        return array_items(object, node);
    default:
        return 0;
    }
}

uint64_t ht_object_bytes(const void *object, const struct ht_type *type, uint32_t node) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    if (ht_is_static_type(object, type) || ht_interpreter_owns(object))
        return 0;
    uint64_t bytes = ht_graph_join_block(node, ht_start_of(object, type), block_estimate(object, type));
    if (type->attributes && layout->minor < 13)
        bytes += values_bytes((const void *)ht_instance_of(object, type).values,
                              ht_python_pointer(type->object, layout->type_cached_keys), node);
    return bytes + buffer_bytes(object, type, node);
}
