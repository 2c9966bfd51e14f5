#include "agent/objects/shapes.h"

#include "agent/core/system.h"
#include "agent/objects/address_space.h"
#include "agent/objects/ndarray.h"
#include "base/proc_text.h"

// A heap with more shapes than this shows the further ones without.
enum { MOST_SHAPES = 4096, MOST_DIMENSIONS = 8, MOST_DIGITS = 20, WORD = sizeof(void *) };

struct shape {
    uint32_t dtype; // A text.
    size_t count;
    size_t dimensions[MOST_DIMENSIONS];
};

// Returns whether the dimensions are known. The dtype may be, either way.
typedef bool shape_reader(const void *object, struct shape *shape);

// The word at an index from an address, or 0 if it cannot be read.
static uintptr_t word(uintptr_t address, size_t index) {
    address += index * WORD;
    return address >= HT_LEAST_PAGE_BYTES && address % WORD == 0 && ht_can_read(address, WORD)
               ? ht_peek(uintptr_t, address)
               : 0;
}

static uintptr_t body_of(const void *object) {
    return (uintptr_t)object + ht_interpreter.header;
}

static size_t body_words(const void *object) {
    return (ht_type_of(object)->basic_size - ht_interpreter.header) / WORD;
}

static uint32_t text_of(const char *text) {
    return ht_graph_text(text, strlen(text));
}

static bool set_dimensions(struct shape *shape, const size_t *dimensions, size_t count) {
    for (shape->count = 0; shape->count < ht_min(count, MOST_DIMENSIONS); shape->count++)
        shape->dimensions[shape->count] = dimensions[shape->count];
    return count <= MOST_DIMENSIONS;
}

// The dtype is from the scalar type's name, as in "numpy.float64" and "numpy.object_".
static bool read_ndarray(const void *array, struct shape *shape) {
    if (!ht_ndarray_is_whole(array))
        return false;
    const void *scalar = ht_body_pointer(ht_body_pointer(array, HT_NDARRAY_DTYPE), HT_DTYPE_SCALAR_TYPE);
    const char *name = scalar ? ht_body_pointer(scalar, HT_PYTHON_TYPE_NAME) : "", *dot = strrchr(name, '.');
    name = dot ? dot + 1 : name;
    size_t length = strlen(name);
    shape->dtype = ht_graph_text(name, length - (length && name[length - 1] == '_'));
    return set_dimensions(shape, ht_body_pointer(array, HT_NDARRAY_DIMENSIONS),
                          ht_body_field(uint32_t, array, HT_NDARRAY_DIMENSION_COUNT));
}

// In c10::TensorImpl the Python object's address is followed by the count of dimensions, room for five sizes and five
// strides, the offset, the count of elements, and c10::ScalarType.
static bool read_tensor(const void *tensor, struct shape *shape) {
    enum { MOST_WORDS = 16, INLINE = 5, ELEMENTS = 2 * INLINE + 2 };
    static const char *const dtypes[] = {"uint8",   "int8",    "int16",     "int32",     "int64",      "float16",
                                         "float32", "float64", "complex32", "complex64", "complex128", "bool",
                                         "qint8",   "quint8",  "qint32",    "bfloat16"};
    uintptr_t body = body_of(tensor), impl = word(body, word(body, 0) % 256 <= 1 && !word(word(body, 0), 0));
    size_t at = 1;
    while (at < MOST_WORDS && (word(impl, at - 1) & ~(uintptr_t)1) != (uintptr_t)tensor)
        at++;
    uintptr_t sizes = impl + at * WORD, count = word(sizes, 0), dtype = word(sizes, ELEMENTS + 1) & UINT16_MAX;
    if (at == MOST_WORDS || count > MOST_DIMENSIONS)
        return false;
    size_t elements = 1;
    for (shape->count = 0; shape->count < count; shape->count++)
        elements *= shape->dimensions[shape->count] =
            word(count > INLINE ? word(sizes, 1) : sizes + WORD, shape->count);
    if (elements != word(sizes, ELEMENTS))
        return false;
    shape->dtype = dtype < HT_COUNT(dtypes) ? text_of(dtypes[dtype]) : 0;
    return true;
}

// pyarrow's objects keep a shared_ptr, and then the same pointer bare.
static uintptr_t arrow_object(const void *object) {
    for (size_t i = 0; i + 2 < body_words(object); i++)
        if (word(body_of(object), i) && word(body_of(object), i) == word(body_of(object), i + 2))
            return word(body_of(object), i);
    return 0;
}

// From the name of an arrow::DataType's class: "N5arrow15LargeStringTypeE" is "large_string".
static uint32_t arrow_dtype(uintptr_t data_type) {
    static struct ht_scratch_map known; // The text plus 1, by the vtable.
    static const char prefix[] = "N5arrow", suffix[] = "TypeE";
    uintptr_t vtable = word(data_type, 0), type_info = 0, address = 0;
    if (!vtable || ht_scratch_get(&known, vtable))
        return vtable ? (uint32_t)ht_scratch_get(&known, vtable) - 1 : 0;
    char mangled[64] = {0}, name[2 * sizeof mangled];
    ht_copy_safely(&type_info, vtable - WORD, WORD);
    ht_copy_safely(&address, type_info + WORD, WORD);
    ht_copy_safely(mangled, address, sizeof mangled - 1);
    const char *next = mangled + strlen(prefix), *end = strstr(mangled, suffix);
    next += strspn(next, "0123456789");
    size_t length = 0;
    for (; strncmp(mangled, prefix, strlen(prefix)) == 0 && end && next < end; next++) {
        bool is_capital = *next >= 'A' && *next <= 'Z';
        if (is_capital && length > 1) // "UInt8" is one word.
            name[length++] = '_';
        name[length++] = (char)(is_capital ? *next - 'A' + 'a' : *next);
    }
    uint32_t text = ht_graph_text(name, length);
    ht_scratch_put(&known, vtable, (uint64_t)text + 1);
    return text;
}

// A shared_ptr to the type, and the length.
static bool read_arrow_column(uintptr_t at, struct shape *shape) {
    shape->dtype = arrow_dtype(word(at, 0));
    return shape->dtype && set_dimensions(shape, (size_t[]){word(at, 2)}, 1);
}

// A vtable, and a shared_ptr to its ArrayData.
static bool read_arrow_array(const void *array, struct shape *shape) {
    return read_arrow_column(word(arrow_object(array), 1), shape);
}

// It starts with a vector of its chunks.
static bool read_arrow_chunks(const void *chunks, struct shape *shape) {
    return read_arrow_column(arrow_object(chunks) + (size_t)3 * WORD, shape);
}

// A vtable, a shared_ptr to the schema, the count of rows, and a vector of shared_ptrs to the columns.
static bool read_arrow_table(const void *object, struct shape *shape) {
    uintptr_t table = arrow_object(object), first = word(table, 4), bytes = word(table, 5) - first;
    return first && bytes % ((size_t)2 * WORD) == 0 && word(table, 6) >= word(table, 5) && ht_can_read(first, bytes) &&
           set_dimensions(shape, (size_t[]){word(table, 3), bytes / 2 / WORD}, 2);
}

// Rust's Vec, as the compiler has laid it out since 1.76: a capacity, a pointer and a length.
static bool is_vec(uintptr_t at) {
    return word(at, 2) && word(at, 2) <= word(at, 0) && word(at, 0) <= UINT32_MAX && ht_can_read(word(at, 1), WORD);
}

// A Vec of columns and the height, perhaps after a lock.
static bool read_polars_frame(const void *frame, struct shape *shape) {
    uintptr_t columns = body_of(frame) + (is_vec(body_of(frame)) ? 0 : WORD);
    return is_vec(columns) && word(columns, 3) <= UINT32_MAX &&
           set_dimensions(shape, (size_t[]){word(columns, 3), word(columns, 2)}, 2);
}

// An Arc, perhaps after a lock. Its two counts are followed by a Vec of chunks, some pointers, and the length.
static bool read_polars_series(const void *series, struct shape *shape) {
    uintptr_t chunks = word(body_of(series), !word(word(body_of(series), 0), 0)) + (size_t)2 * WORD;
    size_t at = 3;
    while (at < 5 && ht_can_read(word(chunks, at), WORD))
        at++;
    return is_vec(chunks) && at > 3 && word(chunks, at) <= UINT32_MAX && word(chunks, at + 1) <= word(chunks, at) &&
           set_dimensions(shape, (size_t[]){word(chunks, at)}, 1);
}

// The first object of that kind among the fields of a Cython class.
static const void *field_of_kind(const void *object, enum ht_kind kind) {
    for (size_t i = 0; object && i < body_words(object); i++) {
        uintptr_t field = word(body_of(object), i);
        if (ht_is_object(field) && ht_type_of((const void *)field)->kind == kind)
            return (const void *)field;
    }
    return NULL;
}

// Some managers are Cython's classes, and some are Python's.
static const void *part_of_manager(const void *manager, const char *name, enum ht_kind kind) {
    const void *part = manager ? ht_attribute(manager, name) : NULL;
    return part && ht_type_of(part)->kind == kind ? part : field_of_kind(manager, kind);
}

static shape_reader *reader_of(const void *object);

// The array of numpy or Arrow inside an index, a block or an extension array of pandas.
static bool read_wrapped(const void *object, struct shape *shape) {
    static const char *const inner_names[] = {"_data", "_pa_array", "_codes"};
    enum { MOST_WRAPPERS = 4 };
    for (unsigned depth = 0; object && depth < MOST_WRAPPERS; depth++) {
        const struct ht_type *type = ht_type_of(object);
        if (reader_of(object) == read_ndarray || reader_of(object) == read_arrow_chunks)
            return reader_of(object)(object, shape) && shape->count;
        const void *inner = field_of_kind(object, HT_KIND_NDARRAY);
        if (type->kind == HT_KIND_LIST) // A MultiIndex's codes.
            inner = ht_length(object) ? ht_python_pointer(ht_body_pointer(object, HT_PYTHON_LIST_ITEMS), 0) : NULL;
        for (size_t i = 0; !inner && i < HT_COUNT(inner_names); i++)
            inner = ht_attribute(object, inner_names[i]);
        object = inner;
    }
    return false;
}

static bool read_index_length(const void *index, size_t *length) {
    enum { RANGE_LENGTH = 3, DIGIT_BITS = 30 };
    const void *range = ht_attribute(index, "_range");
    struct shape shape = {0};
    if (!range) {
        bool is_known = read_wrapped(index, &shape);
        *length = shape.dimensions[0];
        return is_known;
    }
    const void *number = (const void *)word(body_of(range), RANGE_LENGTH);
    if (!ht_is_object((uintptr_t)number) || ht_type_of(number)->kind != HT_KIND_INT)
        return false;
    size_t digits = ht_digit_count(number);
    *length = digits ? ht_body_field(uint32_t, number, WORD) : 0;
    *length |= digits > 1 ? (size_t)ht_body_field(uint32_t, number, WORD + sizeof(uint32_t)) << DIGIT_BITS : 0;
    return digits <= 2;
}

// Its manager has a tuple of blocks, and a list of the axes in which the rows come last.
static bool read_pandas(const void *object, struct shape *shape) {
    const void *manager = ht_attribute(object, "_mgr");
    const void *blocks = part_of_manager(manager, "blocks", HT_KIND_TUPLE);
    const void *axes = part_of_manager(manager, "axes", HT_KIND_LIST);
    if (!blocks || !axes || ht_length(axes) - 1 >= 2)
        return false;
    // A dtype only where all the columns are plain arrays of that one.
    for (size_t i = 0; i < ht_length(blocks) && (!i || shape->dtype); i++) {
        const void *values = field_of_kind(ht_tuple_items(blocks)[i], HT_KIND_NDARRAY);
        struct shape block = {0};
        if (values)
            read_ndarray(values, &block);
        shape->dtype = !i || block.dtype == shape->dtype ? block.dtype : 0;
    }
    shape->count = ht_length(axes);
    for (size_t i = 0; i < shape->count; i++)
        if (!read_index_length(ht_python_pointer(ht_body_pointer(axes, HT_PYTHON_LIST_ITEMS), i * WORD),
                               &shape->dimensions[shape->count - 1 - i]))
            return false;
    return true;
}

static const struct {
    const char *name;
    shape_reader *read;
} readers[] = {
    [HT_NO_SHAPE] = {"", NULL},
    {"numpy.ndarray", read_ndarray},
    {"pandas.core.generic.NDFrame", read_pandas},
    {"pyarrow.lib.Array", read_arrow_array},
    {"pyarrow.lib.ChunkedArray", read_arrow_chunks},
    {"pyarrow.lib.RecordBatch", read_arrow_table},
    {"pyarrow.lib.Table", read_arrow_table},
    {"PyDataFrame", read_polars_frame},
    {"PySeries", read_polars_series},
    {"torch._C.TensorBase", read_tensor},
    {"torch._C._TensorBase", read_tensor},
};

static uint8_t find_reader(const struct ht_type *type) {
    const void *bases = ht_body_pointer(type->object, HT_PYTHON_TYPE_MRO);
    for (size_t base = 0; bases && base < ht_length(bases); base++) {
        char name[HT_GRAPH_TEXT_BYTES];
        size_t length = ht_qualified_name(ht_tuple_items(bases)[base], name);
        for (size_t i = HT_NO_SHAPE + 1; i < HT_COUNT(readers); i++)
            if (strlen(readers[i].name) == length && memcmp(readers[i].name, name, length) == 0)
                return (uint8_t)i;
    }
    return HT_NO_SHAPE;
}

static shape_reader *reader_of(const void *object) {
    struct ht_type *type = ht_type_of(object);
    type->shape_reader = type->shape_reader ? type->shape_reader : find_reader(type);
    return readers[type->shape_reader].read;
}

bool ht_is_table(const struct ht_type *type) {
    return readers[type->shape_reader].read == read_pandas;
}

// As Python prints a tuple.
static uint32_t shape_text(const struct shape *shape) {
    char text[MOST_DIMENSIONS * (MOST_DIGITS + 2) + 2] = "(";
    size_t length = 1;
    for (size_t i = 0; i < shape->count; i++) {
        length = (size_t)(ht_put_number(text + length, shape->dimensions[i], 10) - text);
        text[length] = ',';
        text[length + 1] = ' ';
        length += i + 1 < shape->count ? 2 : shape->count == 1;
    }
    text[length++] = ')';
    return ht_graph_text(text, length);
}

uint32_t ht_shaped_type(const void *object, const struct ht_type *type) {
    static struct ht_scratch_map types;
    struct shape shape = {0};
    if (!reader_of(object))
        return type->id;
    bool has_shape = reader_of(object)(object, &shape);
    uint64_t key =
        ht_scratch_key(ht_pair(type->name, shape.dtype), ht_hash_bytes(shape.dimensions, shape.count * WORD));
    uint32_t id = has_shape ? (uint32_t)ht_scratch_get(&types, key) : 0;
    if (id)
        return id;
    if (!has_shape || types.count == MOST_SHAPES)
        return ht_graph_type(HT_GRAPH_PYTHON, type->name, shape.dtype, 0);
    id = ht_graph_type(HT_GRAPH_PYTHON, type->name, shape.dtype, shape_text(&shape));
    ht_scratch_put(&types, key, id);
    return id;
}
