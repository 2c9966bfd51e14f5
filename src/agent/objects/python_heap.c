#include "agent/objects/python_heap.h"

#include "agent/objects/address_space.h"
#include "agent/objects/frames.h"
#include "agent/objects/half_made.h"
#include "agent/objects/tracked.h"
#include "stack/python_objects.h"

static HT_SCRATCH_ARRAY(const void *) module_tables, unreached, unexplained;

// For a thread and an object, the outermost of the thread's frames that has it in a variable.
static struct ht_scratch_map outermost_frames;

static const void *globals_of(const void *module) {
    return ht_body_pointer(module, HT_PYTHON_MODULE_DICT);
}

static void survey_module(const void *module) {
    const void *globals = globals_of(module);
    if (ht_dict_item(globals, "_ih")) {
        ht_names_add_cells(globals);
    } else if (ht_python_matches(ht_interpreter.layout, ht_dict_item(globals, "__name__"), HT_MATCH_WHOLE, "sys")) {
        const void *table = ht_dict_item(globals, "modules");
        if (!ht_python_has_flag(ht_interpreter.layout, table, HT_PYTHON_FLAG_DICT))
            return;
        ht_scratch_push(module_tables) = table;
        if (ht_dict_item(table, "IPython.core.interactiveshell"))
            ht_names_prefer_ipython_out();
    }
}

static void survey(const void *object) {
    if (ht_class_of(object) == ht_interpreter.function_type)
        ht_names_add_code(ht_body_pointer(object, HT_PYTHON_FUNCTION_CODE));
    else if (ht_class_of(object) == ht_interpreter.code_type) // Without the GIL, code waits for the collector.
        ht_try_reading(ht_names_add_code, object);
    else if (ht_class_of(object) == ht_interpreter.module_type)
        survey_module(object);
}

static uint64_t variable_key(const void *frame, const void *object) {
    return ht_scratch_key((uintptr_t)ht_frame_thread(frame), (uintptr_t)object);
}

static void survey_frame(const void *frame) {
    struct ht_frame read = ht_frame_read(frame);
    ht_names_add_code(read.code);
    for (size_t i = 0; read.has_begun && i < read.variable_count; i++)
        ht_scratch_put(&outermost_frames, variable_key(frame, ht_slot_object(read.slots[i])), (uintptr_t)frame);
}

// A function returns before its callers can let go, so it adds nothing to how long what they hold lives.
static bool is_outlasted(const void *frame, const void *code, const void *object) {
    return !(ht_python_field(uint32_t, code, ht_interpreter.layout->code_flags) & HT_PYTHON_CODE_CAN_SUSPEND) &&
           ht_scratch_get(&outermost_frames, variable_key(frame, object)) != (uintptr_t)frame;
}

// CPython deletes the main script's `__file__` when the script ends.
static const void *file_of(const void *globals) {
    const void *file = ht_dict_item(globals, "__file__"), *loader = ht_dict_item(globals, "__loader__");
    return file || !loader || ht_type_of(loader)->kind ? file : ht_attribute(loader, "path");
}

static void hold_modules(const void *table) {
    struct ht_dict_entries entries = ht_dict_entries(table);
    for (size_t i = 0; i < entries.count; i++) {
        const void *module = entries.values[i * entries.value_stride];
        if (!module || ht_type_of(module)->kind != HT_KIND_MODULE || ht_is_reached(module))
            continue;
        const void *globals = globals_of(module), *name = ht_dict_item(globals, "__name__");
        struct ht_label label = {HT_LABEL_MODULE, ht_string_text(name ? name : entries.keys[i * entries.key_stride]),
                                 .file = ht_string_text(file_of(globals))};
        ht_names_add_module(label.name, label.file);
        ht_fold_hold(HT_GRAPH_HELD, module, (struct ht_reference){ht_graph_label(label)});
        ht_fold_hold(HT_GRAPH_HELD, globals, (struct ht_reference){ht_graph_label(label), HT_ROLE_GLOBALS});
    }
}

static void hold_variables(const void *frame) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    struct ht_frame read = ht_frame_read(frame);
    if (!read.has_begun)
        return;
    struct ht_reference other = {ht_graph_label(read.label), .is_incidental = true};
    ht_fold_hold(HT_GRAPH_HELD, read.code, other);
    ht_fold_hold(HT_GRAPH_HELD, layout->minor == 10 ? frame : NULL, other);
    // The variables of a class's body or of exec are in dicts.
    other.role = HT_ROLE_GLOBALS;
    ht_fold_hold(HT_GRAPH_HELD, ht_python_pointer(frame, layout->frame_globals), other);
    ht_fold_hold(HT_GRAPH_HELD, ht_python_pointer(frame, layout->frame_namespace), other);
    for (size_t i = 0; i < read.variable_count; i++) {
        const void *object = ht_slot_object(read.slots[i]);
        read.label.name = ht_variable_name(read.code, i);
        if (ht_is_object((uintptr_t)object) && !is_outlasted(frame, read.code, object))
            ht_fold_hold(HT_GRAPH_HELD, object, (struct ht_reference){ht_graph_label(read.label)});
    }
}

// As the collector does, count the references among the objects that were not reached. The count of an object with one
// reference is a mark, and any other is its cell.
static int count_reference(const void *target, void *context) {
    (void)context;
    struct ht_marks marks = ht_marks_of(target);
    if (ht_has_mark(marks, HT_MARK_REACHED))
        return 0;
    if (ht_reference_count(target) == 1)
        ht_set_mark(marks, HT_MARK_EXPLAINED);
    else
        ht_set_cell(marks, ht_min(ht_cell(marks) + 1, INT32_MAX));
    return 0;
}

static bool is_explained(const void *object) {
    struct ht_marks marks = ht_marks_of(object);
    return ht_has_mark(marks, HT_MARK_EXPLAINED) || ht_cell(marks) >= ht_counted_references(object);
}

static int (*visit_counted)(const void *target, void *context);

static void visit_counted_references(const void *object) {
    const struct ht_type *type = ht_type_of(object);
    const void *frame =
        type->kind == HT_KIND_FRAME || type->kind == HT_KIND_GENERATOR ? ht_frame_of(object, type) : NULL;
    if (frame && ht_frame_is_running(frame))
        return;
    ht_traverse_object(object, type, visit_counted, NULL);
    if (type->traverse_entries)
        type->traverse_entries(object, visit_counted, NULL);
}

// Exactly the references that the collector sees, of an object that has not been reached.
static void each_counted_reference(const void *object, int visit(const void *target, void *context)) {
    visit_counted = visit;
    ht_try_reading(visit_counted_references, object);
}

static void count_if_unreached(const void *object) {
    if (ht_is_reached(object) || !ht_reference_count(object))
        return;
    ht_scratch_push(unreached) = object;
    each_counted_reference(object, count_reference);
}

bool ht_python_walk_roots(const struct ht_walk_request *request) {
    if (!ht_interpreter_read(request))
        return false;
    ht_types_start();
    ht_each_tracked_object(survey);
    ht_each_running_frame(survey_frame);
    for (size_t i = 0; i < module_tables.count; i++)
        hold_modules(module_tables.items[i]);
    ht_each_running_frame(hold_variables);
    ht_fold_follow();
    ht_fold_end_sure_references();
    ht_each_tracked_object(count_if_unreached);
    return true;
}

bool ht_python_guess(uint32_t from, uintptr_t word, uint32_t label) {
    if (!ht_interpreter.layout || !ht_is_credible_object(word))
        return false;
    const void *object = (const void *)word;
    if (!ht_is_reached(object) && !is_explained(object))
        ht_fold_hold(from, object, (struct ht_reference){label});
    return true;
}

const void *ht_python_object_in(uintptr_t start, size_t size) {
    enum { STEP = 16, MOST_PREHEADER = 32 };
    for (size_t at = 0; ht_interpreter.layout && at <= MOST_PREHEADER && at + ht_interpreter.header <= size;
         at += STEP) {
        const void *object = (const void *)(start + at);
        if (ht_is_object(start + at) && ht_start_of(object, ht_type_of(object)) == start &&
            (ht_is_reached(object) || ht_is_credible_object(start + at)))
            return object;
    }
    return NULL;
}

void ht_python_follow(ht_native_pointer_visitor *visit) {
    struct ht_opaque opaque;
    for (ht_fold_follow(); ht_fold_take_opaque(&opaque); ht_fold_follow()) {
        const struct ht_type *type = ht_type_of(opaque.object);
        for (size_t at = type->opaque_offset; at + sizeof(void *) <= type->basic_size; at += sizeof(void *)) {
            uintptr_t word = ht_python_field(uintptr_t, opaque.object, at);
            if (word && !ht_python_guess(opaque.node, word, ht_bare_labels[HT_LABEL_INTERNAL]) && visit)
                visit(&opaque, word);
        }
    }
}

// A running frame does not say how much of its value stack is in use.
static void guess_at_value_stack(const void *frame) {
    struct ht_frame read = ht_frame_read(frame);
    for (size_t i = read.variable_count; i < read.slot_count; i++)
        ht_python_guess(HT_GRAPH_HELD, (uintptr_t)ht_slot_object(read.slots[i]), ht_graph_label(read.label));
    if (ht_interpreter.layout->minor > 10) // The function.
        ht_python_guess(HT_GRAPH_HELD,
                        (uintptr_t)ht_slot_object(
                            ht_python_field(uintptr_t, frame, ht_interpreter.layout->frame_globals - sizeof(void *))),
                        ht_graph_label(read.label));
}

static void guess_at_thread(const void *state) {
    for (size_t at = 0; at < HT_PYTHON_THREAD_OBJECTS_BYTES && ht_can_read((uintptr_t)state + at, sizeof(void *));
         at += sizeof(void *))
        ht_python_guess(HT_GRAPH_HELD, ht_python_field(uintptr_t, state, at), ht_bare_labels[HT_LABEL_THREAD]);
}

void ht_python_hold_temporaries(void) {
    if (!ht_interpreter.layout)
        return;
    ht_each_running_frame(guess_at_value_stack);
    ht_each_thread_state(guess_at_thread);
}

static HT_SCRATCH_ARRAY(const void *) alive;

// Takes an object out of the garbage, by making its references look unexplained.
static int keep_alive(const void *target, void *context) {
    (void)context;
    struct ht_marks marks = ht_marks_of(target);
    if (ht_has_mark(marks, HT_MARK_REACHED) || (!ht_has_mark(marks, HT_MARK_EXPLAINED) && !ht_cell(marks)))
        return 0;
    ht_clear_mark(marks, HT_MARK_EXPLAINED);
    ht_set_cell(marks, 0);
    ht_scratch_push(alive) = target;
    return 0;
}

static void find_unexplained(void) {
    static bool is_done;
    for (size_t i = 0; !is_done && i < unreached.count; i++)
        if (!ht_is_reached(unreached.items[i]) && !is_explained(unreached.items[i]))
            ht_scratch_push(unexplained) = unreached.items[i];
    is_done = true;
}

void ht_python_hold_unexplained(enum ht_graph_root root) {
    find_unexplained();
    for (size_t i = 0; i < unexplained.count; i++)
        if (!ht_is_reached(unexplained.items[i]))
            ht_fold_hold(root, unexplained.items[i],
                         (struct ht_reference){root == HT_GRAPH_HELD ? ht_bare_labels[HT_LABEL_UNKNOWN] : 0});
}

void ht_python_hold_garbage(void) {
    find_unexplained();
    for (size_t i = 0; i < unexplained.count; i++) {
        if (!ht_is_reached(unexplained.items[i]))
            each_counted_reference(unexplained.items[i], keep_alive);
        while (alive.count)
            each_counted_reference(alive.items[--alive.count], keep_alive);
    }
    // Start from shared objects, so that the others fold into them. Only a cycle with no way in has none.
    for (uint32_t least = 2; least; least--) {
        for (size_t i = 0; i < unreached.count; i++) {
            const void *object = unreached.items[i];
            if (ht_reference_count(object) >= least && !ht_is_reached(object) && is_explained(object)) {
                ht_fold_hold(HT_GRAPH_GARBAGE, object, (struct ht_reference){0});
                ht_fold_follow();
            }
        }
    }
}
