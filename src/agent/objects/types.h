// What the walk knows of each of Python's types: its name, its objects' layout, and which of their words have names.
#pragma once

#include "agent/objects/interpreter.h"
#include "agent/objects/names.h"
#include "agent/objects/scratch.h"

// The base that decides how an object is read.
enum ht_kind {
    HT_KIND_OTHER,
    HT_KIND_ARRAY, // array.array
    HT_KIND_BYTEARRAY,
    HT_KIND_BYTES,
    HT_KIND_CELL,
    HT_KIND_CODE,
    HT_KIND_CONTEXT, // A context, or a part of its tree that has no variables.
    HT_KIND_CONTEXT_NODE,
    HT_KIND_DEQUE,
    HT_KIND_DICT,
    HT_KIND_EXCEPTION,
    HT_KIND_FRAME,
    HT_KIND_FUNCTION,
    HT_KIND_GENERATOR, // Or a coroutine.
    HT_KIND_GREENLET,
    HT_KIND_INT,
    HT_KIND_LIST,
    HT_KIND_LRU_CACHE,
    HT_KIND_MODULE,
    HT_KIND_NDARRAY,
    HT_KIND_SET,
    HT_KIND_STRING,
    HT_KIND_THREAD_LOCAL,
    HT_KIND_TRACEBACK,
    HT_KIND_TUPLE,
    HT_KIND_TYPE,
    HT_KIND_WITHOUT_POINTERS, // A float, or a weak reference: no word of it keeps anything alive unseen.
};

typedef int ht_traverse(const void *object, int visit(const void *target, void *context), void *context);

struct ht_field {
    size_t offset;
    struct ht_reference reference;
};

struct ht_type {
    const void *object;
    uint32_t name, id; // The graph's text and type.
    enum ht_kind kind;
    uint64_t flags;
    size_t basic_size, item_size, preheader;
    intptr_t dict_offset;
    ht_traverse *traverse;         // NULL unless the collector knows the type.
    ht_traverse *traverse_entries; // For a dict, the part of its tp_traverse that `traverse` leaves out.
    bool is_leaf;                  // Its objects refer to no others, as far as can be told.
    bool is_exact;                 // It is the base of its kind itself.

    // The words from this offset on may hold pointers that nothing describes. 0 if there are none such.
    size_t opaque_offset;

    // Slots and other members.
    struct ht_field *fields;
    size_t field_count;

    // For the values that an instance without a dict keeps.
    struct ht_reference *attributes;
    size_t attribute_count;

    // For folding.c and shapes.c.
    bool is_followed; // The reference from an instance to the type.
    uint8_t shape_reader;
};

void ht_types_start(void);

extern HT_HIDDEN struct ht_scratch_map ht_types;

struct ht_type *ht_type_learn(const void *type);

HT_INLINE struct ht_type *ht_type_of(const void *object) {
    const void *class = ht_class_of(object);
    struct ht_type *type = (struct ht_type *)ht_scratch_get(&ht_types, (uintptr_t)class);
    return ht_likely(type) ? type : ht_type_learn(class);
}

// With its module, unless that is builtins. Returns the length.
size_t ht_qualified_name(const void *type, char name[HT_GRAPH_TEXT_BYTES]);

HT_INLINE bool ht_is_static_type(const void *object, const struct ht_type *type) {
    return type->kind == HT_KIND_TYPE && !(ht_type_flags(object) & HT_PYTHON_FLAG_HEAP_TYPE);
}

// Where the object's block starts.
HT_INLINE uintptr_t ht_start_of(const void *object, const struct ht_type *type) {
    return (uintptr_t)object - (ht_is_static_type(object, type) ? 0 : type->preheader);
}

// Calls the object's tp_traverse, if that is safe. For a dict it leaves out the keys and values.
void ht_traverse_object(const void *object, const struct ht_type *type, int visit(const void *target, void *context),
                        void *context);

// The values of an instance's attributes, in the order of `attributes`, where they are not in a dict.
struct ht_instance {
    const void *dict;
    const void *const *values;
    size_t value_count;
};

struct ht_instance ht_instance_of(const void *object, const struct ht_type *type);

// An instance's own attribute, or NULL.
const void *ht_attribute(const void *object, const char *name);
