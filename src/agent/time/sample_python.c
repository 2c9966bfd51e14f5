// Walks the frames of an interpreter that may have been stopped anywhere. On entry to the evaluator, 3.11 and 3.12
// publish a C frame before they have filled it in, so the first pointer may be anything at all. And a generator may be
// on top for some instructions while it is linked to no caller.
#include "agent/stacks/python.h"
#include "agent/time/sample.h"
#include "ledger/frames.h"

enum { WORD = sizeof(void *) };

static bool reads_object(struct ht_probe *probe, const void *object, size_t size) {
    return (uintptr_t)object % WORD == 0 && ht_probe_reads(probe, object, size);
}

static bool is_shim(const struct ht_python_layout *layout, const void *frame) {
    return ht_python_field(uint8_t, frame, layout->frame_owner) >= HT_PYTHON_FIRST_SHIM_OWNER;
}

// Whether C called the frame, which is then the outermost that its evaluator runs.
static bool is_entry(const struct ht_python_layout *layout, const void *frame) {
    return layout->frame_is_entry ? ht_python_field(uint8_t, frame, layout->frame_is_entry)
                                  : layout->cframe_previous || is_shim(layout, frame);
}

// Whether ht_python_walk would read only what is readable, and come to a proper end.
static bool can_walk(struct ht_probe *probe, const struct ht_python_layout *layout, struct ht_python_cursor cursor,
                     size_t limit) {
    enum { MOST_SHIMS_IN_A_ROW = 8 };
    size_t count = 0, shims = 0;
    bool may_end = true;
    for (const void *frame = cursor.frame; frame && count <= limit;
         frame = ht_python_pointer(frame, layout->frame_previous)) {
        if (!reads_object(probe, frame, layout->frame_locals) || shims > MOST_SHIMS_IN_A_ROW)
            return false;
        shims = is_shim(layout, frame) ? shims + 1 : 0;
        count += !shims;
        may_end = is_entry(layout, frame);
        if (may_end && !shims && layout->cframe_previous && cursor.cframe) {
            if (!reads_object(probe, cursor.cframe, layout->cframe_previous + (size_t)WORD))
                return false;
            cursor.cframe = ht_python_pointer(cursor.cframe, layout->cframe_previous);
        }
    }
    return may_end || count > limit;
}

// On 3.11 and 3.12, after can_walk: whether the innermost evaluator's frames lead to those of the one that called it.
// What is left on the C stack from an earlier call may look like a whole stack otherwise.
static bool joins_outer_evaluator(struct ht_probe *probe, const struct ht_python_layout *layout,
                                  struct ht_python_cursor cursor, size_t limit) {
    const void *outer = ht_python_pointer(cursor.cframe, layout->cframe_frame + WORD);
    if (outer && !reads_object(probe, outer, layout->cframe_frame + (size_t)WORD))
        return false;
    const void *caller = outer ? ht_python_pointer(outer, layout->cframe_frame) : NULL, *frame = cursor.frame;
    for (; frame && frame != caller && limit; limit--) {
        const void *previous = ht_python_pointer(frame, layout->frame_previous);
        if (is_entry(layout, frame))
            return previous == caller;
        frame = previous;
    }
    return frame == caller || !limit;
}

static bool reads_string(struct ht_probe *probe, const struct ht_python_layout *layout, const void *string) {
    if (!reads_object(probe, string, layout->ascii_data))
        return false;
    struct ht_python_characters characters = ht_python_characters(layout, string);
    if (characters.is_apart && !ht_probe_reads(probe, characters.start, WORD))
        return false;
    const void *start = characters.is_apart ? ht_python_pointer(characters.start, 0) : characters.start;
    return !start ||
           ht_probe_reads(probe, start, ht_min(characters.count, (size_t)HT_LEDGER_TEXT_BYTES) * characters.width);
}

// Whether ht_python_location would read only what is readable.
static bool reads_code(struct ht_probe *probe, const struct ht_python_layout *layout, const void *frame) {
    const void *code = ht_python_code(layout, frame);
    if (!reads_object(probe, code, layout->code_size) ||
        ht_python_pointer(code, layout->object_header - WORD) != ht_python.code_type)
        return false;
    if (layout->frame_copy) {
        const char *copies = ht_python_pointer(code, layout->code_copies);
        size_t copy = ht_python_field(uint32_t, frame, layout->frame_copy);
        if (!reads_object(probe, (const void *)((uintptr_t)copies + HT_PYTHON_COPIES_ENTRIES + copy * WORD), WORD))
            return false;
    }
    const char *table = ht_python_pointer(code, layout->code_line_table);
    size_t data = layout->object_header + HT_PYTHON_BYTES_DATA;
    return reads_object(probe, table, data) &&
           ht_probe_reads(probe, table + data, ht_python_field(size_t, table, layout->object_header + HT_PYTHON_SIZE));
}

static uint32_t text_of(struct ht_time_sample *sample, const struct ht_python_layout *layout, const void *string) {
    return ht_time_text(&sample->text, ht_python_string(layout, string, sample->text.bytes, HT_LEDGER_TEXT_BYTES));
}

// Replaces the call's key with its frame. The names are copied at once, so they outlive the code.
static bool name_call(struct ht_time_sample *sample, const struct ht_python_layout *layout,
                      struct ht_python_call *call) {
    // Acquire, with the addition in on_code_death.
    uint64_t generation = ht_python_code_generation((uintptr_t)ht_python_code(layout, call->frame));
    uint64_t key = ht_hash_mix(call->key + 1);
    if (ht_cache_get(&ht_time_cache, generation, key, &call->key))
        return true;
    if (!reads_code(&sample->probe, layout, call->frame))
        return false;
    struct ht_python_location location;
    call->key = 0;
    if (ht_python_location(layout, call->frame, &(struct ht_python_bookmark){0}, &location)) {
        if (!reads_string(&sample->probe, layout, location.name) ||
            !reads_string(&sample->probe, layout, location.file))
            return false;
        uint32_t name = text_of(sample, layout, location.name), file = text_of(sample, layout, location.file);
        call->key = ht_time_frame((struct ht_ledger_frame){ht_python_frame_kind(location.is_coroutine), file ? name : 0,
                                                           file, location.line});
    }
    ht_cache_put(&ht_time_cache, generation, key, call->key);
    return true;
}

static bool walk(struct ht_time_sample *sample, const struct ht_python_layout *layout, const void *state) {
    struct ht_probe *probe = &sample->probe;
    if (!reads_object(probe, state, ht_max(layout->thread_frame, layout->thread_cframe) + (size_t)WORD))
        return false;
    struct ht_python_cursor cursor = ht_python_cursor(layout, state);
    if (cursor.cframe && !reads_object(probe, cursor.cframe, layout->cframe_frame + 2 * (size_t)WORD))
        return false;
    ht_python_cursor_open(layout, &cursor);
    size_t depth = ht_settings.depth;
    if (!can_walk(probe, layout, cursor, depth + 1) ||
        (cursor.cframe && !layout->thread_frame && !joins_outer_evaluator(probe, layout, cursor, depth)))
        return false;
    size_t found = ht_python_walk(layout, cursor, sample->python, depth + 1, true), count = ht_min(found, depth);
    for (size_t i = 0; i < count; i++)
        if (!name_call(sample, layout, &sample->python[i]))
            return false;
    sample->python_count = count;
    sample->is_truncated = found > count;
    return true;
}

// `entry` is where the runtime's own table of offsets has that of the field.
static const void *follow(struct ht_probe *probe, const void *object, size_t entry) {
    const char *field = (const char *)object + ht_python_field(size_t, ht_python.runtime, entry);
    return reads_object(probe, field, WORD) ? ht_python_pointer(field, 0) : NULL;
}

// The newest of the calling thread's states. Other threads may be freeing theirs, so the lists may go astray.
static const void *search_thread_state(struct ht_probe *probe, const struct ht_python_layout *layout) {
    unsigned steps_left = HT_LEDGER_SLOTS;
    for (const void *interpreter = follow(probe, ht_python.runtime, layout->runtime_interpreters);
         interpreter && steps_left; interpreter = follow(probe, interpreter, layout->interpreter_next)) {
        const void *state = follow(probe, interpreter, layout->interpreter_threads);
        for (; --steps_left && reads_object(probe, state, layout->thread_frame + (size_t)WORD);
             state = ht_python_pointer(state, HT_PYTHON_THREAD_NEXT))
            if (follow(probe, state, layout->thread_handle) == (const void *)pthread_self())
                return state;
    }
    return NULL;
}

// CPython does not say which thread collects. It is the one with the GIL, unless a finalizer has let go of that.
static bool is_collecting(const struct ht_python_layout *layout, const void *state) {
    bool holds_gil = layout->thread_status
                         ? ht_python_field(uint8_t, state, layout->thread_status) & HT_PYTHON_THREAD_IS_ACTIVE
                         : ht_python.current_state() == state;
    return holds_gil &&
           ht_python_is_collecting(layout, ht_python.runtime, ht_python_pointer(state, HT_PYTHON_THREAD_INTERPRETER));
}

void ht_time_walk_python(struct ht_time_sample *sample, const struct ht_python_layout *layout) {
    // From 3.15 the getter reads a thread-local variable. In a library the loader finds that, and may call malloc.
    bool may_ask = layout->minor < 15 || ht_python.object.map == _r_debug.r_map;
    const void *state = may_ask ? ht_python.thread_state() : search_thread_state(&sample->probe, layout);
    sample->is_python_broken = state && !walk(sample, layout, state);
    sample->python_state = sample->python_count ? state : NULL;
    sample->is_collecting = sample->python_state && is_collecting(layout, state);
}
