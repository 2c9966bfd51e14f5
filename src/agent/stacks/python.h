// The CPython interpreter in this process, if there is one: its state, and the names of its frames.
// process/interpreter.h finds it and follows its life.
#pragma once

#include <pthread.h>

#include "agent/core/cache.h"
#include "agent/loader/loader.h"
#include "agent/threads/thread.h"
#include "stack/python_frames.h"

struct ht_python {
    const struct ht_python_layout *layout; // NULL unless frames may be walked now.
    const void *(*thread_state)(void);
    const void *(*current_state)(void); // Quicker, but before 3.12 it is that of whichever thread holds the GIL.
    const void *runtime, *code_type;
    struct ht_object object;
    struct ht_cache frames; // From ht_python_call.key. Its own generation changes whenever any code object dies.

    // Something is to be done when these differ: the runtime has begun to finalize, or an interpreter has turned up.
    const uintptr_t *watched;
    uintptr_t last_seen;

    bool has_work; // Some thread has had a tag or a submitter; see work.h. It need not be one of Python's.

    const struct link_map *map; // Of the interpreter, which may yet have to be adopted.
    bool was_looked_for, came_late;
};

extern HT_HIDDEN struct ht_python ht_python;
extern HT_HIDDEN const uintptr_t ht_python_never_changes, ht_python_has_come; // What is watched before adoption.

// Counts the deaths of code objects by their addresses, so that one death drops few cached frames.
extern HT_HIDDEN uint32_t ht_python_deaths[4096];

// For each library that is loaded or shows up in a stack, in case it is an interpreter that came later. Signals: safe.
void ht_python_consider(const struct link_map *map);

// Makes the cache of frames, for an interpreter that has been found and again in a forked child.
bool ht_python_frames_start(void);

HT_INLINE bool ht_python_is_as_last_seen(void) {
    return ht_load(*ht_load(ht_python.watched)) == ht_load(ht_python.last_seen);
}

// Call it before counting anything, from inside the gate and without a lock.
HT_INLINE void ht_python_watch(void) {
    if (ht_unlikely(!ht_python_is_as_last_seen()))
        ht_upcall_interpreter_changed();
}

// NULL unless frames may be walked now.
HT_INLINE const struct ht_python_layout *ht_python_current_layout(void) {
    return ht_acquire(ht_python.layout); // With the releases in process/interpreter.c: the rest of ht_python is set.
}

// Changes whenever any code object dies.
HT_INLINE uint64_t ht_python_generation(void) {
    return ht_acquire(ht_python.frames.generation); // With the addition in on_code_death.
}

// Returns NULL unless frames may be walked. They then stay until ht_python_end_reading, which must follow either way.
// The barrier between the store and the load is that of wait_for_readers, in process/interpreter.c.
HT_INLINE const struct ht_python_layout *ht_python_begin_reading(struct ht_thread *thread) {
    ht_store(thread->is_reading_python, true);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return ht_python_current_layout();
}

HT_INLINE void ht_python_end_reading(struct ht_thread *thread) {
    ht_release(thread->is_reading_python, false); // With the acquire in wait_for_readers.
}

HT_INLINE uint32_t *ht_python_deaths_near(uintptr_t code) {
    return &ht_python_deaths[code / 16 % HT_COUNT(ht_python_deaths)];
}

// The generation of a code object's frames in a cache.
HT_INLINE uint64_t ht_python_code_generation(uintptr_t code) {
    return ht_hash_word(ht_acquire(*ht_python_deaths_near(code))); // With the addition in on_code_death.
}

uint32_t ht_python_frame_learn(const struct ht_python_layout *layout, uint64_t generation, const void *frame);

// The ledger's frame for one of the interpreter's, or 0 for a call that has not begun to run.
HT_INLINE uint32_t ht_python_frame(const struct ht_python_layout *layout, const void *frame) {
    uint64_t generation = ht_python_code_generation(ht_python_field(uintptr_t, frame, layout->frame_code));
    uint64_t key = ht_python_key(frame, layout->frame_code, layout->frame_position), known;
    if (ht_likely(ht_cache_get(&ht_python.frames, generation, key, &known)))
        return (uint32_t)known;
    return ht_python_frame_learn(layout, generation, frame);
}

// Whether the calling thread holds the GIL, or where there is none, is attached to the interpreter.
bool ht_python_is_attached(void);

// The layout of the CPython in an object, given its _PyRuntime and PyCode_Type. NULL for one that we do not know.
const struct ht_python_layout *ht_python_identify(const struct link_map *map, const void *runtime,
                                                  const void *code_type);
