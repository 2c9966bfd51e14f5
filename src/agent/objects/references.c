#include "agent/objects/references.h"

#include "agent/objects/greenlets.h"
#include "agent/objects/ndarray.h"

// A reference whose name is known, until tp_traverse has reported it.
struct named {
    const void *target;
    struct ht_reference reference;
    bool is_sure; // Otherwise the word may be stale, and counts only if tp_traverse reports it.
};

// A stack, since a visitor may read another object.
static HT_SCRATCH_ARRAY(struct named) named;

struct reading {
    const struct ht_type *type;
    enum ht_role role;
    ht_reference_visitor *visit;
    uint32_t context;
    size_t first, next, end;    // In `named`. The search starts at `next`, since the orders mostly agree.
    struct ht_reference others; // For the references that have no name.
};

static const struct ht_reference unlabelled = {0};

static struct ht_reference bare(enum ht_graph_label kind) {
    return (struct ht_reference){ht_bare_labels[kind]};
}

static struct ht_reference incidental(enum ht_role role) {
    return (struct ht_reference){ht_bare_labels[HT_LABEL_INTERNAL], (uint8_t)role, true};
}

HT_INLINE void report(const struct reading *reading, const void *target, struct ht_reference reference) {
    reference.is_incidental |= reading->role == HT_ROLE_BOOKKEEPING;
    if (target)
        reading->visit(reading->context, target, reference);
}

static inline void name(const void *target, struct ht_reference reference) {
    if (target)
        ht_scratch_push(named) = (struct named){target, reference, true};
}

static void name_if_reported(const void *target, struct ht_reference reference) {
    if (target)
        ht_scratch_push(named) = (struct named){target, reference, false};
}

static void report_items(const struct reading *reading, const void *const *items, size_t count) {
    enum { AHEAD = 8 };
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            __builtin_prefetch(items[i + AHEAD]);
        report(reading, items[i], bare(HT_LABEL_ITEM));
    }
}

static void report_entries(const struct reading *reading, const void *dict) {
    enum ht_role role = reading->role;
    bool has_names = role == HT_ROLE_ATTRIBUTES || role == HT_ROLE_GLOBALS || role == HT_ROLE_DEFAULTS;
    struct ht_reference to_key = bare(HT_LABEL_KEY), to_value = bare(HT_LABEL_ITEM);
    to_key.is_incidental = has_names || role == HT_ROLE_THREAD_LOCALS || ht_body_pointer(dict, HT_PYTHON_DICT_VALUES);
    if (role == HT_ROLE_THREAD_LOCALS)
        to_value = (struct ht_reference){ht_bare_labels[HT_LABEL_THREAD_LOCAL], HT_ROLE_ATTRIBUTES};
    uint32_t file = role == HT_ROLE_GLOBALS ? ht_file_of_globals(dict) : 0;
    struct ht_dict_entries entries = ht_dict_entries(dict);
    for (size_t i = 0; i < entries.count; i++) {
        const void *key = entries.keys[i * entries.key_stride], *value = entries.values[i * entries.value_stride];
        if (!value)
            continue;
        report(reading, key, to_key);
        report(reading, value, has_names ? ht_name_reference(key, role, file) : to_value);
    }
}

// The defaults and the cells are named by the code, so they are given as the function's own references.
static void name_tuple(const void *tuple, const void *code, enum ht_graph_label kind, size_t names_end) {
    if (!tuple)
        return;
    size_t count = ht_length(tuple);
    if (ht_reference_count(tuple) != 1 || count > names_end) {
        name(tuple, bare(kind));
        return;
    }
    name(tuple, (struct ht_reference){.role = HT_ROLE_SPOKEN_FOR});
    for (size_t i = 0; i < count; i++)
        name(ht_tuple_items(tuple)[i], (struct ht_reference){ht_graph_label(
                                           (struct ht_label){kind, ht_variable_name(code, names_end - count + i)})});
}

static void name_function_parts(const void *function) {
    const void *code = ht_body_pointer(function, HT_PYTHON_FUNCTION_CODE);
    if (!code)
        return;
    name_tuple(ht_body_pointer(function, HT_PYTHON_FUNCTION_DEFAULTS), code, HT_LABEL_DEFAULT,
               ht_python_field(uint32_t, code, ht_interpreter.layout->code_argument_count));
    name_tuple(ht_body_pointer(function, HT_PYTHON_FUNCTION_CLOSURE), code, HT_LABEL_CLOSURE, ht_variable_count(code));
}

static void name_type_parts(const void *type) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    static const uint16_t relatives[] = {HT_PYTHON_TYPE_BASE, HT_PYTHON_TYPE_BASES, HT_PYTHON_TYPE_MRO};
    for (size_t i = 0; i < HT_COUNT(relatives); i++)
        name(ht_body_pointer(type, relatives[i]), incidental(HT_ROLE_BOOKKEEPING));
    // A built-in type has an index here.
    if (ht_is_object(ht_body_field(uintptr_t, type, HT_PYTHON_TYPE_SUBCLASSES)))
        name(ht_body_pointer(type, HT_PYTHON_TYPE_SUBCLASSES), incidental(HT_ROLE_PLAIN));
    if (!(ht_type_flags(type) & HT_PYTHON_FLAG_HEAP_TYPE))
        return;
    // Its name, its slots and its qualified name come before its instances' keys.
    for (size_t i = 1; i <= 3; i++)
        name(ht_python_pointer(type, layout->type_cached_keys - i * sizeof(void *)), incidental(HT_ROLE_PLAIN));
    const void *keys = ht_python_pointer(type, layout->type_cached_keys);
    struct ht_dict_entries entries = keys ? ht_key_entries(keys) : (struct ht_dict_entries){0};
    for (size_t i = 0; i < entries.count; i++)
        name(entries.keys[i * entries.key_stride], incidental(HT_ROLE_PLAIN));
}

static void name_slots(struct ht_frame frame, void add(const void *target, struct ht_reference reference)) {
    for (size_t i = 0; i < frame.variable_count; i++) {
        if (!ht_slot_object(frame.slots[i]))
            continue;
        frame.label.name = ht_variable_name(frame.code, i);
        add(ht_slot_object(frame.slots[i]), (struct ht_reference){ht_graph_label(frame.label)});
    }
}

// Returns false for a running frame.
static bool name_variables(struct reading *reading, const void *object) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    const void *frame = ht_frame_of(object, reading->type);
    if (!frame) {
        name(ht_body_pointer(object, HT_PYTHON_OLD_GENERATOR_FRAME), unlabelled);
        reading->others = incidental(HT_ROLE_PLAIN);
        return true;
    }
    if (ht_frame_is_running(frame))
        return false;
    if (!ht_is_exactly(ht_python_code(layout, frame), ht_interpreter.code_type))
        return true;
    struct ht_frame read = ht_frame_read(frame);
    reading->others = (struct ht_reference){ht_graph_label(read.label)};
    if (reading->type->kind == HT_KIND_FRAME)
        name_if_reported(ht_body_pointer(object, layout->minor == 10 ? sizeof(size_t) : HT_PYTHON_FRAME_OBJECT_BACK),
                         (struct ht_reference){ht_named_label(HT_LABEL_ATTRIBUTE, "f_back")});
    name(read.code, incidental(HT_ROLE_PLAIN));
    name_if_reported(ht_python_pointer(frame, layout->frame_globals), incidental(HT_ROLE_GLOBALS));
    name_if_reported(ht_python_pointer(frame, layout->frame_builtins), incidental(HT_ROLE_GLOBALS));
    if (layout->minor > 10)
        name_if_reported(ht_slot_object(ht_python_field(uintptr_t, frame, layout->frame_globals - sizeof(void *))),
                         incidental(HT_ROLE_PLAIN)); // The function.
    name_if_reported(ht_python_pointer(frame, layout->frame_namespace), incidental(HT_ROLE_GLOBALS));
    name_slots(read, name_if_reported);
    return true;
}

static void name_greenlet_frame(const void *frame) {
    name_slots(ht_frame_read(frame), name);
}

static void name_greenlet_parts(const void *greenlet) {
    const void *top_frame = ht_greenlet_top_frame(greenlet);
    name(top_frame, unlabelled);
    if (top_frame && ht_interpreter.layout->minor > 10)
        ht_each_greenlet_frame(greenlet, name_greenlet_frame);
}

// Pairs of a variable and its value, or of NULL and another node.
static void name_context_values(const void *node) {
    const void *const *pairs =
        (const void *const *)((const char *)node + ht_interpreter.header + HT_PYTHON_CONTEXT_PAIRS);
    for (size_t i = 0; i + 1 < ht_length(node); i += 2) {
        name(pairs[i], incidental(HT_ROLE_PLAIN));
        name(pairs[i + 1], (struct ht_reference){pairs[i] ? ht_context_label(pairs[i]) : 0});
    }
}

static void name_attributes(const void *object, const struct ht_type *type) {
    for (size_t i = 0; i < type->field_count; i++)
        name(ht_python_pointer(object, type->fields[i].offset), type->fields[i].reference);
    if (!type->dict_offset && !(type->flags & HT_PYTHON_FLAG_MANAGED_DICT))
        return;
    struct ht_instance instance = ht_instance_of(object, type);
    for (size_t i = 0; i < instance.value_count; i++)
        name(instance.values[i], type->attributes[i]);
    enum ht_role role =
        type->kind == HT_KIND_MODULE || type->kind == HT_KIND_TYPE ? HT_ROLE_GLOBALS : HT_ROLE_ATTRIBUTES;
    if (instance.dict != object) // As in `self.__dict__ = self`.
        name(instance.dict, (struct ht_reference){0, (uint8_t)(instance.values ? HT_ROLE_SPOKEN_FOR : role)});
}

static int take_reported(const void *target, void *context) {
    struct reading *reading = context;
    for (size_t left = reading->end - reading->first; left--;) {
        struct named *candidate = &named.items[reading->next];
        reading->next = reading->next + 1 == reading->end ? reading->first : reading->next + 1;
        if (candidate->target == target) {
            candidate->target = NULL;
            report(reading, target, candidate->reference);
            return 0;
        }
    }
    if (target == reading->type->object)
        return 0;
    struct ht_reference reference = reading->others;
    if (reading->type->kind == HT_KIND_THREAD_LOCAL && ht_is_exactly(target, ht_interpreter.dict_type))
        reference = (struct ht_reference){0, HT_ROLE_THREAD_LOCALS};
    else if (reference.label != ht_bare_labels[HT_LABEL_ITEM] && ht_type_of(target)->kind == HT_KIND_GENERATOR)
        reference.label = 0; // A task's coroutine, or what a coroutine awaits: its variables say where it is.
    report(reading, target, reference);
    return 0;
}

// Returns whether tp_traverse has more to tell.
static bool read_kind(struct reading *reading, const void *object) {
    const struct ht_type *type = reading->type;
    switch (type->kind) {
    case HT_KIND_DICT:
        report_entries(reading, object);
        return !type->is_exact;
    case HT_KIND_LIST:
    case HT_KIND_TUPLE:
        reading->others = bare(HT_LABEL_ITEM);
        if (type->is_exact)
            report_items(reading,
                         type->kind == HT_KIND_LIST ? (const void *const *)ht_body_pointer(object, HT_PYTHON_LIST_ITEMS)
                                                    : ht_tuple_items(object),
                         ht_length(object));
        return !type->is_exact;
    case HT_KIND_NDARRAY: {
        struct ht_ndarray_data data = ht_ndarray_data(object);
        if (data.holds_objects)
            report_items(reading, (const void *const *)data.start, data.size / sizeof(void *));
        return true;
    }
    case HT_KIND_SET:
    case HT_KIND_DEQUE:
        reading->others = bare(HT_LABEL_ITEM);
        return true;
    case HT_KIND_LRU_CACHE:
        reading->others = bare(HT_LABEL_CACHE);
        return true;
    case HT_KIND_CELL:
    case HT_KIND_CONTEXT:
        reading->others = unlabelled;
        return true;
    case HT_KIND_CONTEXT_NODE:
        name_context_values(object);
        return true;
    case HT_KIND_FUNCTION:
        name_function_parts(object);
        return true;
    case HT_KIND_GREENLET:
        name_greenlet_parts(object);
        return true;
    case HT_KIND_TYPE:
        name_type_parts(object);
        return true;
    case HT_KIND_FRAME:
    case HT_KIND_GENERATOR:
        return name_variables(reading, object);
    default:
        return true;
    }
}

void ht_each_reference(const void *object, const struct ht_type *type, enum ht_role role, ht_reference_visitor *visit,
                       uint32_t context) {
    struct reading reading = {type, role, visit, context, named.count, named.count, .others = bare(HT_LABEL_INTERNAL)};
    if (role == HT_ROLE_SPOKEN_FOR && type->is_exact)
        return;
    if (!read_kind(&reading, object))
        return;
    name_attributes(object, type);
    reading.end = named.count;
    ht_traverse_object(object, type, take_reported, &reading);
    // Some extensions declare members that are not objects.
    for (size_t i = reading.first; i < reading.end; i++)
        if (named.items[i].target && named.items[i].is_sure && ht_is_object((uintptr_t)named.items[i].target))
            report(&reading, named.items[i].target, named.items[i].reference);
    named.count = reading.first;
}
