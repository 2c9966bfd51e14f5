#include "agent/objects/arrays.h"

// A heap with more shapes than this shows the further ones without.
enum { MOST_SHAPES = 4096, MOST_DIMENSIONS = 64, MOST_DIGITS = 20 };

static size_t put_number(char *out, uint64_t number) {
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (size_t i = length; i--; number /= 10)
        out[i] = (char)('0' + number % 10);
    return length;
}

// As Python prints a tuple.
static uint32_t shape_text(const size_t *dimensions, size_t count) {
    char text[MOST_DIMENSIONS * (MOST_DIGITS + 2) + 2] = "(";
    size_t length = 1;
    for (size_t i = 0; i < ht_min(count, MOST_DIMENSIONS); i++) {
        length += put_number(text + length, dimensions[i]);
        text[length] = ',';
        text[length + 1] = ' ';
        length += i + 1 < count ? 2 : count == 1;
    }
    text[length++] = ')';
    return ht_graph_text(text, length);
}

static uint32_t shaped_type(uint32_t name, uint32_t dtype, const size_t *dimensions, size_t count) {
    static struct ht_scratch_map shapes;
    uint64_t key = ht_scratch_key(ht_pair(name, dtype), ht_hash_bytes(dimensions, count * sizeof *dimensions));
    uint32_t type = (uint32_t)ht_scratch_get(&shapes, key);
    if (type)
        return type;
    if (shapes.count == MOST_SHAPES)
        return ht_graph_type(HT_GRAPH_PYTHON, name, dtype, 0);
    type = ht_graph_type(HT_GRAPH_PYTHON, name, dtype, shape_text(dimensions, count));
    ht_scratch_put(&shapes, key, type);
    return type;
}

// From the scalar type's name, as in "numpy.float64" and "numpy.object_".
static uint32_t dtype_text(const void *array) {
    const void *scalar = ht_body_pointer(ht_body_pointer(array, HT_NDARRAY_DTYPE), HT_DTYPE_SCALAR_TYPE);
    const char *name = scalar ? ht_body_pointer(scalar, HT_PYTHON_TYPE_NAME) : "", *dot = strrchr(name, '.');
    name = dot ? dot + 1 : name;
    size_t length = strlen(name);
    return ht_graph_text(name, length - (length && name[length - 1] == '_'));
}

static size_t dimension_count(const void *array) {
    return ht_body_field(uint32_t, array, HT_NDARRAY_DIMENSION_COUNT);
}

uint32_t ht_ndarray_type(const void *array, const struct ht_type *type) {
    return shaped_type(type->name, dtype_text(array), ht_body_pointer(array, HT_NDARRAY_DIMENSIONS),
                       dimension_count(array));
}

struct ht_ndarray_data ht_ndarray_data(const void *array) {
    if (!(ht_body_field(uint32_t, array, HT_NDARRAY_FLAGS) & HT_NDARRAY_OWNS_DATA))
        return (struct ht_ndarray_data){0};
    const size_t *dimensions = ht_body_pointer(array, HT_NDARRAY_DIMENSIONS);
    const ptrdiff_t *strides = ht_body_pointer(array, HT_NDARRAY_STRIDES);
    bool holds_objects = ht_body_field(char, ht_body_pointer(array, HT_NDARRAY_DTYPE), HT_DTYPE_KIND) == 'O';
    // Data that an array owns is dense in some order of its dimensions. This needs no item size, which numpy 2 moved.
    size_t size = holds_objects ? sizeof(void *) : 1;
    for (size_t i = 0; size && i < dimension_count(array); i++)
        size = dimensions[i] ? ht_max(size, dimensions[i] * (size_t)ht_max(strides[i], 0)) : 0;
    return (struct ht_ndarray_data){ht_body_pointer(array, HT_NDARRAY_DATA), size, holds_objects};
}
