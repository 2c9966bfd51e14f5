#include "agent/objects/interpreter.h"

#include "agent/core/system.h"
#include "agent/objects/address_space.h"
#include "agent/objects/scratch.h"
#include "agent/stacks/python.h"
#include "stack/python_objects.h"

struct ht_interpreter ht_interpreter;

static struct ht_object binary;
static const struct ht_walk_request *request;

void *ht_interpreter_symbol(const char *name) {
    // A program may hold the one true copy of a library's variable.
    return ht_address_from(_r_debug.r_map, name);
}

bool ht_interpreter_read(const struct ht_walk_request *walk) {
    request = walk;
    // The agent may not have adopted the interpreter, and lets go of it when finalization begins.
    const struct link_map *map = ht_definer_of(_r_debug.r_map, "_PyRuntime");
    const void *runtime = ht_address_in(map, "_PyRuntime"), *code_type = ht_interpreter_symbol("PyCode_Type");
    const struct ht_python_layout *layout = runtime ? ht_python_identify(map, runtime, code_type) : NULL;
    if (!layout || !ht_object_describe(map, &binary))
        return false;
    ht_interpreter = (struct ht_interpreter){
        .layout = layout,
        .header = layout->object_header,
        .runtime = runtime,
        .type_type = ht_interpreter_symbol("PyType_Type"),
        .dict_type = ht_interpreter_symbol("PyDict_Type"),
        .string_type = ht_interpreter_symbol("PyUnicode_Type"),
        .tuple_type = ht_interpreter_symbol("PyTuple_Type"),
        .code_type = code_type,
        .function_type = ht_interpreter_symbol("PyFunction_Type"),
        .module_type = ht_interpreter_symbol("PyModule_Type"),
    };
    return true;
}

bool ht_interpreter_owns(const void *address) {
    return ht_object_holds(&binary, (uintptr_t)address);
}

bool ht_is_tracked(const void *object) {
    return ht_interpreter.layout->free_threaded
               ? ht_python_field(uint8_t, object, HT_PYTHON_GC_BITS) & HT_PYTHON_GC_TRACKED
               : ht_collector_link((uintptr_t)object - HT_PYTHON_GC_HEAD_BYTES) != 0;
}

uint32_t ht_counted_references(const void *object) {
    uint32_t count = ht_reference_count(object);
    if (count != HT_DEFERRED)
        return count;
    // A deferred count has a bias, which keeps it from reaching 0.
    int64_t shared = ht_python_field(int64_t, object, HT_PYTHON_SHARED_COUNT) >> HT_PYTHON_SHARED_SHIFT;
    int64_t counted = shared - HT_PYTHON_DEFERRED_BIAS + ht_python_field(uint32_t, object, HT_PYTHON_LOCAL_COUNT);
    return (uint32_t)ht_min(ht_max(counted, 0), INT32_MAX);
}

// A freed object has a count of 0, or the allocator's pointer in place of its count.
static bool has_living_header(uintptr_t address) {
    return address % sizeof(void *) == 0 && ht_can_read(address, ht_interpreter.header) &&
           ht_reference_count((const void *)address) &&
           (ht_interpreter.layout->free_threaded || !(ht_peek(uint64_t, address) >> 32 & UINT16_MAX));
}

static bool is_type(const void *address) {
    enum { MOST_METACLASSES = 8 };
    for (unsigned i = 0; i < MOST_METACLASSES && address != ht_interpreter.type_type; i++) {
        if (!has_living_header((uintptr_t)address) ||
            !ht_can_read((uintptr_t)address, ht_interpreter.header + HT_PYTHON_TYPE_SUBCLASSES) ||
            !(ht_type_flags(address) & HT_PYTHON_FLAG_READY) || (i && !(ht_type_flags(address) & HT_PYTHON_FLAG_TYPE)))
            return false;
        address = ht_class_of(address);
    }
    return address == ht_interpreter.type_type;
}

bool ht_is_object(uintptr_t address) {
    if (!has_living_header(address))
        return false;
    static struct ht_scratch_map types;
    const void *type = ht_class_of((const void *)address);
    if (!ht_scratch_get(&types, (uintptr_t)type)) {
        if (!is_type(type))
            return false;
        ht_scratch_put(&types, (uintptr_t)type, true);
    }
    // A tuple of classes has its length before a type's address, and so looks like an object from there on.
    if (ht_type_flags(type) & HT_PYTHON_FLAG_TYPE)
        return is_type((const void *)address);
    // A string may be shorter than its type says.
    return ht_type_flags(type) & HT_PYTHON_FLAG_STRING ||
           ht_can_read(address, ht_body_field(size_t, type, HT_PYTHON_TYPE_BASICSIZE));
}

static bool is_static(uintptr_t address) {
    static HT_SCRATCH_ARRAY(struct ht_object) binaries;
    if (!binaries.count)
        ht_each_link (map)
            ht_object_describe(map, &ht_scratch_push(binaries));
    for (size_t i = 0; i < binaries.count; i++)
        if (ht_object_holds(&binaries.items[i], address))
            return true;
    return false;
}

// The links are those of a list, or both empty.
static bool has_sound_links(uintptr_t head) {
    if (!ht_can_read(head, HT_PYTHON_GC_HEAD_BYTES))
        return false;
    uintptr_t next = ht_collector_link(head);
    return next ? ht_can_read(next, HT_PYTHON_GC_HEAD_BYTES) && ht_collector_link(next + sizeof(void *)) == head
                : !ht_collector_link(head + sizeof(void *));
}

bool ht_is_credible_object(uintptr_t address) {
    enum { ALIGNMENT = 16 };
    if (!ht_is_object(address))
        return false;
    uint64_t flags = ht_type_flags(ht_class_of((const void *)address));
    if (flags & HT_PYTHON_FLAG_TYPE)
        return true;
    return address % ALIGNMENT == 0 && !is_static(address) &&
           (ht_interpreter.layout->free_threaded || !(flags & HT_PYTHON_FLAG_GC) ||
            has_sound_links(address - HT_PYTHON_GC_HEAD_BYTES));
}

static size_t offset_of(uint16_t field) {
    return ht_python_offset(ht_interpreter.layout, ht_interpreter.runtime, field);
}

const void *ht_next_interpreter(const void *state) {
    return state ? ht_python_pointer(state, offset_of(ht_interpreter.layout->interpreter_next))
                 : ht_python_pointer(ht_interpreter.runtime, offset_of(ht_interpreter.layout->runtime_interpreters));
}

uintptr_t ht_collector_of(const void *state) {
    return (uintptr_t)state + offset_of(ht_interpreter.layout->interpreter_collector);
}

static void each_listed_thread_state(void visit(const void *state)) {
    for (const void *interpreter = ht_next_interpreter(NULL); interpreter;
         interpreter = ht_next_interpreter(interpreter)) {
        const void *state = ht_python_pointer(interpreter, offset_of(ht_interpreter.layout->interpreter_threads));
        for (; state; state = ht_python_pointer(state, HT_PYTHON_THREAD_NEXT))
            visit(state);
    }
}

static struct ht_scratch_map listed;

static void note_listed(const void *state) {
    ht_scratch_put(&listed, (uintptr_t)state, true);
}

void ht_each_thread_state(void visit(const void *state)) {
    each_listed_thread_state(note_listed);
    each_listed_thread_state(visit);
    for (size_t i = 0; i < request->thread_count; i++) {
        const void *state = request->threads[i].python_state;
        if (state && !ht_scratch_get(&listed, (uintptr_t)state))
            visit(state);
    }
}

struct ht_dict_entries ht_key_entries(const void *keys) {
    size_t start, count;
    bool has_hashes = true;
    if (ht_interpreter.layout->minor == 10) {
        size_t size = ht_python_field(size_t, keys, HT_PYTHON_OLD_KEYS_SIZE);
        size_t width = 1;
        while (width < sizeof size && size >> 8 * width)
            width *= 2;
        start = HT_PYTHON_OLD_KEYS_INDICES + size * width;
        count = ht_python_field(size_t, keys, HT_PYTHON_OLD_KEYS_COUNT);
    } else {
        start = HT_PYTHON_KEYS_INDICES + ((size_t)1 << ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_INDEX_SHIFT));
        count = ht_python_field(size_t, keys, HT_PYTHON_KEYS_COUNT);
        has_hashes = !ht_python_field(uint8_t, keys, HT_PYTHON_KEYS_KIND);
    }
    const void *const *first = (const void *const *)((const char *)keys + start) + has_hashes;
    size_t stride = has_hashes ? 3 : 2;
    return (struct ht_dict_entries){first, first + 1, count, stride, stride};
}

struct ht_dict_entries ht_dict_entries(const void *dict) {
    struct ht_dict_entries entries = ht_key_entries(ht_body_pointer(dict, HT_PYTHON_DICT_KEYS));
    const char *values = ht_body_pointer(dict, HT_PYTHON_DICT_VALUES);
    if (values) {
        bool has_header = ht_interpreter.layout->minor >= 13;
        entries.values = (const void *const *)(values + (has_header ? HT_PYTHON_INLINE_VALUES : 0));
        entries.value_stride = 1;
        entries.count = has_header ? ht_min(entries.count, (uint8_t)values[HT_PYTHON_VALUES_CAPACITY]) : entries.count;
    }
    return entries;
}

const void *ht_dict_item(const void *dict, const char *name) {
    if (!ht_python_has_flag(ht_interpreter.layout, dict, HT_PYTHON_FLAG_DICT))
        return NULL;
    struct ht_dict_entries entries = ht_dict_entries(dict);
    size_t length = strlen(name);
    for (size_t i = 0; i < entries.count; i++) {
        const void *key = entries.keys[i * entries.key_stride];
        if (ht_is_exactly(key, ht_interpreter.string_type) && ht_length(key) == length &&
            ht_python_matches(ht_interpreter.layout, key, HT_MATCH_WHOLE, name))
            return entries.values[i * entries.value_stride];
    }
    return NULL;
}
