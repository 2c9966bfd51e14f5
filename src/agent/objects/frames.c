#include "agent/objects/frames.h"

#include "agent/objects/address_space.h"

static struct ht_scratch_map running;
static void (*visit_running)(const void *frame);

static void visit_frames_of(const void *state) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    struct ht_python_cursor cursor = ht_python_cursor(layout, state);
    ht_python_cursor_open(layout, &cursor);
    // A thread may have been caught as it entered the evaluator, with a frame that is not filled in yet.
    for (const void *frame = cursor.frame; ht_can_read((uintptr_t)frame, layout->frame_locals);
         frame = ht_python_pointer(frame, layout->frame_previous)) {
        if (ht_python_field(uint8_t, frame, layout->frame_owner) >= HT_PYTHON_FIRST_SHIM_OWNER)
            continue;
        const void *code = ht_python_code(layout, frame);
        if (!ht_is_object((uintptr_t)code) || ht_class_of(code) != ht_interpreter.code_type)
            return;
        ht_scratch_put(&running, (uintptr_t)frame, (uintptr_t)state);
        visit_running(frame);
    }
}

void ht_each_running_frame(void visit(const void *frame)) {
    visit_running = visit;
    ht_each_thread_state(visit_frames_of);
}

const void *ht_frame_thread(const void *frame) {
    return (const void *)ht_scratch_get(&running, (uintptr_t)frame);
}

const void *ht_frame_of(const void *object, const struct ht_type *type) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    if (type->kind == HT_KIND_GENERATOR)
        return layout->generator_frame ? (const char *)object + layout->generator_frame : NULL;
    return layout->minor == 10 ? object : ht_body_pointer(object, HT_PYTHON_FRAME_OBJECT_FRAME);
}

// The tuple of names that has the variable, or NULL. 3.10 has three: the locals, the free variables and the cells.
static const void *names_with(const void *code, size_t *index) {
    static const uint8_t order[] = {0, 2, 1};
    for (size_t i = 0; i < (ht_interpreter.layout->minor == 10 ? HT_COUNT(order) : 1); i++) {
        const void *names =
            ht_python_pointer(code, ht_interpreter.layout->code_local_names + order[i] * sizeof(void *));
        if (*index < ht_length(names))
            return names;
        *index -= ht_length(names);
    }
    return NULL;
}

size_t ht_variable_count(const void *code) {
    size_t left = SIZE_MAX;
    names_with(code, &left);
    return SIZE_MAX - left;
}

uint32_t ht_variable_name(const void *code, size_t index) {
    const void *names = names_with(code, &index);
    return names ? ht_string_text(ht_tuple_items(names)[index]) : 0;
}

struct ht_frame ht_frame_read(const void *frame) {
    static struct ht_scratch_map lines; // Twice the line, plus 2 and whether the frame has begun.
    const struct ht_python_layout *layout = ht_interpreter.layout;
    const void *code = ht_python_code(layout, frame);
    uintptr_t position = layout->minor == 10 ? ht_python_field(uint32_t, frame, layout->frame_position)
                                             : ht_python_field(uintptr_t, frame, layout->frame_position);
    uint64_t key = ht_scratch_key((uintptr_t)code, position), line = ht_scratch_get(&lines, key);
    if (!line) {
        struct ht_python_location place = {.line = ht_python_field(uint32_t, code, layout->code_first_line)};
        bool has_begun = ht_python_location(layout, frame, &(struct ht_python_bookmark){0}, &place);
        line = 2 * (uint64_t)place.line + 2 + has_begun;
        ht_scratch_put(&lines, key, line);
    }
    size_t variable_count = ht_variable_count(code);
    return (struct ht_frame){
        .code = code,
        .label = {HT_LABEL_LOCAL, .function = ht_string_text(ht_python_pointer(code, layout->code_name)),
                  .file = ht_string_text(ht_python_pointer(code, layout->code_file)), .position = line / 2 - 1},
        .slots = (const uintptr_t *)((const char *)frame + layout->frame_locals),
        .variable_count = variable_count,
        .slot_count = variable_count + ht_python_field(uint32_t, code, layout->code_stack_size),
        .has_begun = line & 1,
    };
}
