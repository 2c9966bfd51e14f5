// The CPython interpreter of another process: finds a thread's state, and reads its frames.
#pragma once

#include "names/interner.h"
#include "stack/python_frames.h"

struct ht_remote_interpreter {
    struct ht_interner *interner;
    int64_t loaded_ns;                     // See ht_proc_load_time.
    const struct ht_python_layout *layout; // NULL if there is no interpreter.
    uintptr_t runtime;

    // Clear it when threads may have come or gone.
    HT_VECTOR(struct ht_remote_state {
        uintptr_t handle;
        uintptr_t address;
    }) states;
    struct ht_map frames; // From ht_python_call.key to the capture's frame plus 1. Clear it when code dies.

    // The last reading, innermost first. Names stay out of the capture until the reading is known to be good.
    uintptr_t state; // Of the thread that the calls are of, or 0.
    HT_VECTOR(struct ht_python_call) calls;
    HT_VECTOR(struct ht_remote_place) new_places;
    ht_buffer new_names;
};

void ht_remote_interpreter_deinit(struct ht_remote_interpreter *interpreter);

// Both work inside ht_remote_try. Reading fills `calls` with at most `limit` of the open thread's.
void ht_remote_interpreter_list_states(struct ht_remote_interpreter *interpreter);
void ht_remote_interpreter_read(struct ht_remote_interpreter *interpreter, size_t limit);

// For a caller that has filled `calls` itself: reads the names that are new. Works inside ht_remote_try.
void ht_remote_interpreter_read_places(struct ht_remote_interpreter *interpreter);

// Adds the last reading's new frames to the capture.
void ht_remote_interpreter_accept(struct ht_remote_interpreter *interpreter);

// After accepting. 0 for a call that has not begun to run.
static inline uint32_t ht_remote_interpreter_frame(const struct ht_remote_interpreter *interpreter,
                                                   const struct ht_python_call *call) {
    return ht_map_get(&interpreter->frames, call->key) - 1;
}
