// Reads CPython's objects and lists in the clone. It calls nothing in the interpreter, and changes no count of
// references.
#pragma once

#include "agent/objects/walk.h"
#include "stack/python_frames.h"

struct ht_interpreter {
    const struct ht_python_layout *layout;
    size_t header; // sizeof(PyObject)
    const void *runtime, *type_type, *dict_type, *string_type, *tuple_type, *code_type, *function_type, *module_type;
};

extern HT_HIDDEN struct ht_interpreter ht_interpreter;

// False if the process has no CPython whose objects can be read.
bool ht_interpreter_read(const struct ht_walk_request *walk);

// NULL if there is none such.
void *ht_interpreter_symbol(const char *name);

// Whether an address is in the interpreter's own variables, and so not in the heap.
bool ht_interpreter_owns(const void *address);

// A field by its offset from the end of the object's header.
#define ht_body_field(type, object, offset) ht_python_field(type, object, ht_interpreter.header + (size_t)(offset))
#define ht_body_pointer(object, offset) ((const void *)ht_body_field(uintptr_t, object, offset))

HT_INLINE const void *ht_class_of(const void *object) {
    return ht_python_pointer(object, ht_interpreter.header - sizeof(void *));
}

HT_INLINE bool ht_is_exactly(const void *object, const void *type) {
    return object && ht_class_of(object) == type;
}

HT_INLINE uint64_t ht_type_flags(const void *type) {
    return ht_body_field(uint64_t, type, HT_PYTHON_TYPE_FLAGS);
}

HT_INLINE size_t ht_length(const void *object) {
    return ht_body_field(size_t, object, HT_PYTHON_SIZE);
}

HT_INLINE const void *const *ht_tuple_items(const void *tuple) {
    return (const void *const *)((const char *)tuple + ht_interpreter.layout->tuple_items);
}

HT_INLINE size_t ht_digit_count(const void *integer) {
    ptrdiff_t length = (ptrdiff_t)ht_length(integer);
    return (size_t)(ht_interpreter.layout->minor >= 12 ? length >> HT_PYTHON_INT_SIZE_SHIFT : ht_max(length, -length));
}

#define HT_IMMORTAL UINT32_MAX
#define HT_DEFERRED (UINT32_MAX - 1)

// Either of those two stands for many.
HT_INLINE uint32_t ht_reference_count(const void *object) {
    if (!ht_interpreter.layout->free_threaded) {
        int32_t count = ht_python_field(int32_t, object, 0);
        return count < 0 ? HT_IMMORTAL : (uint32_t)count;
    }
    uint32_t local = ht_python_field(uint32_t, object, HT_PYTHON_LOCAL_COUNT);
    int64_t shared = ht_python_field(int64_t, object, HT_PYTHON_SHARED_COUNT) >> HT_PYTHON_SHARED_SHIFT;
    if (local == HT_IMMORTAL)
        return HT_IMMORTAL;
    return shared > INT32_MAX ? HT_DEFERRED : (uint32_t)(local + shared);
}

// For an object whose type has the collector's flag.
bool ht_is_tracked(const void *object);

// Whether a word that may be anything is the address of a living object.
bool ht_is_object(uintptr_t address);

// The same for a guess, of which there are millions. Native data has a small number before a type's address by chance,
// so this also asks whether an allocator can have made the object. A static type passes too.
bool ht_is_credible_object(uintptr_t address);

// The references that the object's count includes. Without the GIL that leaves out some of those to code, classes and
// functions, for which ht_reference_count says HT_DEFERRED.
uint32_t ht_counted_references(const void *object);

// The first for NULL, and NULL after the last.
const void *ht_next_interpreter(const void *state);
uintptr_t ht_collector_of(const void *state);

// The low bits of the collector's links are flags.
HT_INLINE uintptr_t ht_collector_link(uintptr_t address) {
    return ht_peek(uintptr_t, address) & ~(uintptr_t)3;
}

void ht_each_thread_state(void visit(const void *state));

// The keys of a dict on 3.10, whose struct is in no header.
enum { HT_PYTHON_OLD_KEYS_SIZE = 8, HT_PYTHON_OLD_KEYS_COUNT = 32, HT_PYTHON_OLD_KEYS_INDICES = 40 };

// A dict's entries, of which those with a value are in use.
struct ht_dict_entries {
    const void *const *keys, *const *values;
    size_t count, key_stride, value_stride; // The strides are in words.
};

struct ht_dict_entries ht_dict_entries(const void *dict);

// The keys of a class's instances. It has no values.
struct ht_dict_entries ht_key_entries(const void *keys);

// A dict's value for a string, or NULL. `dict` may be NULL.
const void *ht_dict_item(const void *dict, const char *name);
