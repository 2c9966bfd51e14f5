#include "agent/objects/types.h"

#include "agent/objects/ndarray.h"
#include "stack/python_objects.h"

struct ht_scratch_map ht_types;

// Types by their symbols.
static const struct base {
    const char *name;
    enum ht_kind kind;
} bases[] = {
    {"PyAsyncGen_Type", HT_KIND_GENERATOR},
    {"PyByteArray_Type", HT_KIND_BYTEARRAY},
    {"PyBytes_Type", HT_KIND_BYTES},
    {"PyCell_Type", HT_KIND_CELL},
    {"PyCode_Type", HT_KIND_CODE},
    {"PyComplex_Type", HT_KIND_WITHOUT_POINTERS},
    {"PyContext_Type", HT_KIND_CONTEXT},
    {"PyContextVar_Type", HT_KIND_WITHOUT_POINTERS}, // It only borrows the value that it caches.
    {"PyCoro_Type", HT_KIND_GENERATOR},
    {"PyDict_Type", HT_KIND_DICT},
    {"PyFloat_Type", HT_KIND_WITHOUT_POINTERS},
    {"PyFrame_Type", HT_KIND_FRAME},
    {"PyFrozenDict_Type", HT_KIND_DICT},
    {"PyFrozenSet_Type", HT_KIND_SET},
    {"PyFunction_Type", HT_KIND_FUNCTION},
    {"PyGen_Type", HT_KIND_GENERATOR},
    {"PyList_Type", HT_KIND_LIST},
    {"PyLong_Type", HT_KIND_INT},
    {"PyMethod_Type", HT_KIND_WITHOUT_POINTERS},
    {"PyModule_Type", HT_KIND_MODULE},
    {"PySet_Type", HT_KIND_SET},
    {"PyTraceBack_Type", HT_KIND_TRACEBACK},
    {"PyTuple_Type", HT_KIND_TUPLE},
    {"PyType_Type", HT_KIND_TYPE},
    {"PyUnicode_Type", HT_KIND_STRING},
    {"_PyWeakref_CallableProxyType", HT_KIND_WITHOUT_POINTERS},
    {"_PyWeakref_ProxyType", HT_KIND_WITHOUT_POINTERS},
    {"_PyWeakref_RefType", HT_KIND_WITHOUT_POINTERS},
};

// Types that no symbol names, by their tp_name.
static const struct base named_bases[] = {
    {"BaseException", HT_KIND_EXCEPTION},
    {"_thread._local", HT_KIND_THREAD_LOCAL},
    {"array.array", HT_KIND_ARRAY},
    {"collections.deque", HT_KIND_DEQUE},
    {"functools._lru_cache_wrapper", HT_KIND_LRU_CACHE},
    {"greenlet.greenlet", HT_KIND_GREENLET},
    {"hamt", HT_KIND_CONTEXT},
    {"hamt_array_node", HT_KIND_CONTEXT},
    {"hamt_bitmap_node", HT_KIND_CONTEXT_NODE},
    {"hamt_collision_node", HT_KIND_CONTEXT_NODE},
    {"numpy.ndarray", HT_KIND_NDARRAY},
};

static struct ht_scratch_map kinds; // By the address of a base.

static int skip_entries(const void *dict, int visit(const void *target, void *context), void *context) {
    (void)dict, (void)visit, (void)context;
    return 0;
}

static ht_traverse **traverse_slot(const void *type) {
    return (ht_traverse **)((uintptr_t)type + ht_interpreter.header + HT_PYTHON_TYPE_TRAVERSE);
}

static ht_traverse *traverse_entries;

void ht_types_start(void) {
    for (size_t i = 0; i < HT_COUNT(bases); i++) {
        const void *base = ht_interpreter_symbol(bases[i].name);
        if (base)
            ht_scratch_put(&kinds, (uintptr_t)base, bases[i].kind);
    }
    traverse_entries = *traverse_slot(ht_interpreter.dict_type);
}

#define each_base(base, type)                                                                                          \
    for (const void *base = (type); (base); (base) = ht_body_pointer(base, HT_PYTHON_TYPE_BASE)) // NOLINT

static const char *c_name_of(const void *type) {
    return ht_body_pointer(type, HT_PYTHON_TYPE_NAME);
}

static enum ht_kind own_kind(const void *type) {
    // A class statement can give a type any name, but cannot make it immutable.
    bool is_native =
        (ht_type_flags(type) & (HT_PYTHON_FLAG_HEAP_TYPE | HT_PYTHON_FLAG_IMMUTABLE)) != HT_PYTHON_FLAG_HEAP_TYPE;
    for (size_t i = 0; is_native && i < HT_COUNT(named_bases); i++)
        if (strcmp(c_name_of(type), named_bases[i].name) == 0)
            return named_bases[i].kind;
    return (enum ht_kind)ht_scratch_get(&kinds, (uintptr_t)type);
}

size_t ht_qualified_name(const void *type, char name[HT_GRAPH_TEXT_BYTES]) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    if (!(ht_type_flags(type) & HT_PYTHON_FLAG_HEAP_TYPE)) {
        size_t length = strnlen(c_name_of(type), HT_GRAPH_TEXT_BYTES);
        memcpy(name, c_name_of(type), length);
        return length;
    }
    size_t length = 0;
    const void *module = ht_dict_item(ht_body_pointer(type, HT_PYTHON_TYPE_DICT), "__module__");
    if (ht_is_exactly(module, ht_interpreter.string_type) &&
        !ht_python_matches(layout, module, HT_MATCH_WHOLE, "builtins")) {
        length = ht_python_string(layout, module, name, HT_GRAPH_TEXT_BYTES / 2);
        name[length++] = '.';
    }
    const void *qualified = ht_python_pointer(type, layout->type_cached_keys - sizeof(void *));
    return length + ht_python_string(layout, qualified, name + length, HT_GRAPH_TEXT_BYTES - length);
}

// PyMemberDef.
struct member {
    const char *name;
    int type;
    size_t offset;
    int flags;
    const char *doc;
};

_Static_assert(sizeof(struct member) == HT_PYTHON_MEMBER_BYTES, "a member is as CPython has it");

static HT_SCRATCH_ARRAY(struct ht_field) found;

static void add_field(size_t offset, struct ht_reference reference) {
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].offset == offset)
            return;
    ht_scratch_push(found) = (struct ht_field){offset, reference};
}

static void add_attribute(size_t offset, const char *name) {
    add_field(offset, (struct ht_reference){ht_named_label(HT_LABEL_ATTRIBUTE, name)});
}

static void add_incidental(size_t offset, const char *name, enum ht_role role) {
    add_field(offset, (struct ht_reference){ht_named_label(HT_LABEL_ATTRIBUTE, name), (uint8_t)role, true});
}

// What has no member, or is to be read otherwise than as one.
static void add_fields_of_kind(enum ht_kind kind) {
    const size_t body = ht_interpreter.header, word = sizeof(void *);
    const struct ht_python_layout *layout = ht_interpreter.layout;
    switch (kind) {
    case HT_KIND_EXCEPTION:
        add_attribute(body + HT_PYTHON_EXCEPTION_ARGUMENTS, "args");
        add_attribute(layout->exception_traceback, "__traceback__");
        add_attribute(layout->exception_traceback + word, "__context__");
        add_attribute(layout->exception_traceback + 2 * word, "__cause__");
        break;
    case HT_KIND_TRACEBACK:
        add_attribute(body + HT_PYTHON_TRACEBACK_NEXT, "tb_next");
        break;
    case HT_KIND_FUNCTION:
        add_incidental(body + HT_PYTHON_FUNCTION_GLOBALS, "__globals__", HT_ROLE_GLOBALS);
        add_incidental(body + HT_PYTHON_FUNCTION_GLOBALS + word, "__builtins__", HT_ROLE_GLOBALS);
        add_incidental(body + HT_PYTHON_FUNCTION_CODE, "__code__", HT_ROLE_PLAIN);
        add_field(body + HT_PYTHON_FUNCTION_KEYWORD_DEFAULTS, (struct ht_reference){0, HT_ROLE_DEFAULTS});
        break;
    case HT_KIND_CODE:
        for (size_t i = 0; i < (layout->minor == 10 ? 3 : 2); i++)
            add_field(layout->code_local_names + i * word, (struct ht_reference){ht_bare_labels[HT_LABEL_INTERNAL]});
        break;
    case HT_KIND_NDARRAY:
        add_attribute(body + HT_NDARRAY_BASE, "base");
        add_incidental(body + HT_NDARRAY_DTYPE, "dtype", HT_ROLE_PLAIN);
        break;
    default:
        break;
    }
}

// A class statement's slots are named by strings that the program may have computed.
static struct ht_reference member_reference(const void *base, const struct member *member) {
    const void *slots = ht_type_flags(base) & HT_PYTHON_FLAG_HEAP_TYPE
                            ? ht_python_pointer(base, ht_interpreter.layout->type_cached_keys - 2 * sizeof(void *))
                            : NULL;
    size_t index = (size_t)(member - (const struct member *)ht_body_pointer(base, HT_PYTHON_TYPE_MEMBERS));
    if (ht_is_exactly(slots, ht_interpreter.tuple_type) && index < ht_length(slots))
        return ht_name_reference(ht_tuple_items(slots)[index], HT_ROLE_ATTRIBUTES, 0);
    return (struct ht_reference){ht_named_label(HT_LABEL_ATTRIBUTE, member->name)};
}

// Returns how many words from `opaque_offset` on are accounted for.
static size_t learn_fields(struct ht_type *type) {
    size_t weak_list = ht_body_field(size_t, type->object, HT_PYTHON_TYPE_WEAK_LIST_OFFSET);
    size_t closure = type->kind == HT_KIND_FUNCTION ? ht_interpreter.header + HT_PYTHON_FUNCTION_CLOSURE : 0;
    found.count = 0;
    add_fields_of_kind(type->kind);
    // The members of these kinds are read with the rest of them.
    bool has_members = type->kind != HT_KIND_TYPE && type->kind != HT_KIND_FRAME && type->kind != HT_KIND_GENERATOR;
    each_base(base, has_members ? type->object : NULL) {
        const struct member *member = ht_body_pointer(base, HT_PYTHON_TYPE_MEMBERS);
        for (; member && member->name; member++)
            if ((member->type == HT_PYTHON_MEMBER_OBJECT || member->type == HT_PYTHON_MEMBER_OBJECT_OR_NONE) &&
                member->offset != weak_list && member->offset != (size_t)type->dict_offset && member->offset != closure)
                add_field(member->offset, member_reference(base, member));
    }
    type->field_count = found.count;
    type->fields = ht_scratch_take(found.count * sizeof *type->fields);
    size_t words = (size_t)((intptr_t)weak_list >= (intptr_t)type->opaque_offset) +
                   (size_t)(type->dict_offset >= (intptr_t)type->opaque_offset);
    for (size_t i = 0; i < found.count; i++) {
        type->fields[i] = found.items[i];
        words += found.items[i].offset >= type->opaque_offset;
    }
    return words;
}

static void learn_attributes(struct ht_type *type) {
    const void *keys = type->flags & HT_PYTHON_FLAG_MANAGED_DICT && type->flags & HT_PYTHON_FLAG_HEAP_TYPE
                           ? ht_python_pointer(type->object, ht_interpreter.layout->type_cached_keys)
                           : NULL;
    if (!keys)
        return;
    struct ht_dict_entries entries = ht_key_entries(keys);
    type->attribute_count = entries.count;
    type->attributes = ht_scratch_take(entries.count * sizeof *type->attributes);
    for (size_t i = 0; i < entries.count; i++)
        type->attributes[i] = ht_name_reference(entries.keys[i * entries.key_stride], HT_ROLE_ATTRIBUTES, 0);
}

struct ht_type *ht_type_learn(const void *class) {
    char name[HT_GRAPH_TEXT_BYTES];
    struct ht_type *type = ht_scratch_take(sizeof *type);
    *type = (struct ht_type){
        .object = class,
        .name = ht_graph_text(name, ht_qualified_name(class, name)),
        .flags = ht_type_flags(class),
        .basic_size = ht_body_field(size_t, class, HT_PYTHON_TYPE_BASICSIZE),
        .item_size = ht_body_field(size_t, class, HT_PYTHON_TYPE_ITEMSIZE),
        .dict_offset = ht_body_field(intptr_t, class, HT_PYTHON_TYPE_DICTOFFSET),
        .opaque_offset = ht_interpreter.header,
    };
    type->id = ht_graph_type(HT_GRAPH_PYTHON, type->name, 0, 0);
    each_base(base, class) {
        // The walk reads a dict's entries itself, and a subclass's tp_traverse must not repeat them. It calls its
        // base's through the type, of which the clone has its own copy.
        if (*traverse_slot(base) == traverse_entries)
            *traverse_slot(base) = skip_entries;
        if (type->kind || !own_kind(base))
            continue;
        type->kind = own_kind(base);
        type->is_exact = base == class;
        type->traverse_entries = *traverse_slot(base) == skip_entries ? traverse_entries : NULL;
        if (type->kind != HT_KIND_GREENLET)
            type->opaque_offset = ht_body_field(size_t, base, HT_PYTHON_TYPE_BASICSIZE);
    }
    if (ht_interpreter.layout->minor == 10)
        type->flags &= ~(uint64_t)(HT_PYTHON_FLAG_MANAGED_DICT | HT_PYTHON_FLAG_MANAGED_WEAK_LIST);
    if (type->flags & HT_PYTHON_FLAG_GC) {
        type->traverse = *traverse_slot(class) == skip_entries ? NULL : *traverse_slot(class);
        type->preheader = ht_interpreter.layout->free_threaded ? 0 : HT_PYTHON_GC_HEAD_BYTES;
    }
    if (type->flags & (HT_PYTHON_FLAG_MANAGED_DICT | HT_PYTHON_FLAG_MANAGED_WEAK_LIST))
        type->preheader += 2 * sizeof(void *);
    // Where a subclass of int or bytes seems to have fields of its own, it has its digits or characters.
    if (type->opaque_offset + (learn_fields(type) + 1) * sizeof(void *) > type->basic_size ||
        type->kind == HT_KIND_INT || type->kind == HT_KIND_BYTES)
        type->opaque_offset = 0;
    learn_attributes(type);
    type->is_leaf = !(type->flags & HT_PYTHON_FLAG_GC) && !type->field_count && !type->dict_offset;
    ht_scratch_put(&ht_types, (uintptr_t)class, (uintptr_t)type);
    return type;
}

void ht_traverse_object(const void *object, const struct ht_type *type, int visit(const void *target, void *context),
                        void *context) {
    // An object that is not tracked may be half made. But the collector stops tracking tuples and frozensets that can
    // be in no cycle, and tracks a frame only once it has returned.
    if (type->traverse && !ht_is_static_type(object, type) &&
        (ht_is_tracked(object) || type->kind == HT_KIND_TUPLE || type->kind == HT_KIND_SET ||
         type->kind == HT_KIND_FRAME || ht_reference_count(object) == HT_IMMORTAL))
        type->traverse(object, visit, context);
}

struct ht_instance ht_instance_of(const void *object, const struct ht_type *type) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    struct ht_instance instance = {0};
    if (!(type->flags & HT_PYTHON_FLAG_MANAGED_DICT)) {
        instance.dict = type->dict_offset > 0 ? ht_python_pointer(object, type->dict_offset) : NULL;
        return instance;
    }
    uintptr_t dict = ht_python_field(uintptr_t, object, layout->object_dict), values = 0;
    size_t capacity = type->attribute_count;
    if (layout->minor == 11) {
        values = ht_python_field(uintptr_t, object, layout->object_dict - (int)sizeof(void *));
    } else if (layout->minor == 12 && dict & 1) {
        values = dict + 1;
        dict = 0;
    } else if (layout->minor >= 13 && type->flags & HT_PYTHON_FLAG_INLINE_VALUES) {
        const uint8_t *header = (const uint8_t *)object + type->basic_size;
        values = header[HT_PYTHON_VALUES_VALID] ? (uintptr_t)header + HT_PYTHON_INLINE_VALUES : 0;
        capacity = ht_min(capacity, header[HT_PYTHON_VALUES_CAPACITY]);
    }
    return (struct ht_instance){(const void *)dict, (const void *const *)values, values ? capacity : 0};
}

const void *ht_attribute(const void *object, const char *name) {
    const struct ht_type *type = ht_type_of(object);
    struct ht_instance instance = ht_instance_of(object, type);
    uint32_t label = ht_named_label(HT_LABEL_ATTRIBUTE, name);
    for (size_t i = 0; i < instance.value_count; i++)
        if (type->attributes[i].label == label)
            return instance.values[i];
    return ht_dict_item(instance.dict, name);
}
