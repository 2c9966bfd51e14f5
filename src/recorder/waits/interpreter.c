#include "recorder/waits/interpreter.h"

#include "ledger/ledger.h"
#include "recorder/remote/memory.h"

struct ht_remote_place {
    uint64_t key;
    bool has_begun, is_coroutine;
    uint32_t line;
    size_t name_length, file_length; // In `new_names`, one after the other.
};

void ht_remote_interpreter_deinit(struct ht_remote_interpreter *interpreter) {
    ht_vector_free(&interpreter->states);
    ht_map_free(&interpreter->frames);
    ht_vector_free(&interpreter->calls);
    ht_vector_free(&interpreter->new_places);
    ht_vector_free(&interpreter->new_names);
}

static size_t offset_of(const struct ht_remote_interpreter *interpreter, uint16_t entry) {
    return ht_python_offset(interpreter->layout, (const void *)interpreter->runtime, entry);
}

void ht_remote_interpreter_list_states(struct ht_remote_interpreter *interpreter) {
    enum { MOST_STATES = 1 << 16 };
    const struct ht_python_layout *layout = interpreter->layout;
    size_t next = offset_of(interpreter, layout->interpreter_next),
           threads = offset_of(interpreter, layout->interpreter_threads),
           handle = offset_of(interpreter, layout->thread_handle);
    interpreter->states.count = 0;
    const void *each = ht_python_pointer(interpreter->runtime, offset_of(interpreter, layout->runtime_interpreters));
    for (; each; each = ht_python_pointer(each, next))
        for (const void *state = ht_python_pointer(each, threads); state && interpreter->states.count < MOST_STATES;
             state = ht_python_pointer(state, HT_PYTHON_THREAD_NEXT))
            ht_vector_push(&interpreter->states,
                           (struct ht_remote_state){ht_python_field(uintptr_t, state, handle), (uintptr_t)state});
}

// A state names its thread by the address of glibc's descriptor. The kernel knows an address within that descriptor,
// and unlike the state's tid this holds in every version, after a fork and across namespaces.
static bool walk_thread(struct ht_remote_interpreter *interpreter, uintptr_t within_descriptor, size_t limit) {
    enum { DESCRIPTOR_BYTES = 2048 };
    bool has_state = false;
    ht_vector_reserve(&interpreter->calls, limit);
    // A thread may have a state in several interpreters. The newest comes first.
    ht_vector_each (state, &interpreter->states) {
        if (interpreter->calls.count || within_descriptor - state->handle >= DESCRIPTOR_BYTES)
            continue;
        has_state = true;
        struct ht_python_cursor cursor = ht_python_cursor(interpreter->layout, (const void *)state->address);
        ht_python_cursor_open(interpreter->layout, &cursor);
        interpreter->calls.count = ht_python_walk(interpreter->layout, cursor, interpreter->calls.items, limit, true);
        interpreter->state = interpreter->calls.count ? state->address : 0;
    }
    return has_state;
}

static size_t read_name(struct ht_remote_interpreter *interpreter, const void *string) {
    char text[HT_LEDGER_TEXT_BYTES];
    size_t length = ht_python_string(interpreter->layout, string, text, sizeof text);
    ht_put_bytes(&interpreter->new_names, text, length);
    return length;
}

static void read_place(struct ht_remote_interpreter *interpreter, const struct ht_python_call *call) {
    struct ht_python_location found;
    struct ht_remote_place place = {call->key};
    place.has_begun = ht_python_location(interpreter->layout, call->frame, &(struct ht_python_bookmark){0}, &found);
    if (place.has_begun) {
        place.line = found.line;
        place.is_coroutine = found.is_coroutine;
        place.name_length = read_name(interpreter, found.name);
        place.file_length = read_name(interpreter, found.file);
    }
    ht_vector_push(&interpreter->new_places, place);
}

void ht_remote_interpreter_read(struct ht_remote_interpreter *interpreter, size_t limit) {
    interpreter->calls.count = interpreter->new_places.count = interpreter->state = 0;
    uintptr_t robust_list = interpreter->layout ? ht_remote_robust_list() : 0;
    if (!robust_list)
        return;
    if (!walk_thread(interpreter, robust_list, limit)) {
        ht_remote_interpreter_list_states(interpreter);
        walk_thread(interpreter, robust_list, limit);
    }
    ht_remote_interpreter_read_places(interpreter);
}

void ht_remote_interpreter_read_places(struct ht_remote_interpreter *interpreter) {
    interpreter->new_places.count = interpreter->new_names.count = 0;
    ht_vector_each (call, &interpreter->calls)
        if (!ht_map_get(&interpreter->frames, call->key) &&
            (call == interpreter->calls.items || call[-1].key != call->key))
            read_place(interpreter, call);
}

static uint32_t take_name(struct ht_remote_interpreter *interpreter, size_t *at, size_t length) {
    *at += length;
    return length
               ? ht_interner_bytes(interpreter->interner, (char *)interpreter->new_names.items + *at - length, length)
               : 0;
}

void ht_remote_interpreter_accept(struct ht_remote_interpreter *interpreter) {
    size_t at = 0;
    ht_vector_each (place, &interpreter->new_places) {
        struct ht_symbol symbol = {.line = place->line, .is_coroutine = place->is_coroutine};
        symbol.function = take_name(interpreter, &at, place->name_length);
        symbol.file = take_name(interpreter, &at, place->file_length);
        uint32_t frame =
            place->has_begun ? ht_interner_python_frame(interpreter->interner, symbol, interpreter->loaded_ns) : 0;
        *ht_map_insert(&interpreter->frames, place->key) = frame + 1;
    }
}
