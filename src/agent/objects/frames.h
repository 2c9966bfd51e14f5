// The variables of Python's frames, running or not. A frame here is what stack/python_frames.h reads: on 3.10 the frame
// object, and later the interpreter's own struct.
#pragma once

#include "agent/objects/types.h"

// Visits the running frames of every thread, innermost first, and notes that they are running.
void ht_each_running_frame(void visit(const void *frame));

// The state of the thread that is running the frame, or NULL.
const void *ht_frame_thread(const void *frame);

// A running frame is a root, so no object holds its variables.
static inline bool ht_frame_is_running(const void *frame) {
    return ht_frame_thread(frame);
}

// The frame of a frame object or a generator. NULL for a generator of 3.10, which refers to a frame object.
const void *ht_frame_of(const void *object, const struct ht_type *type);

struct ht_frame {
    const void *code;
    struct ht_label label; // Without a name.
    const uintptr_t *slots;
    size_t variable_count, slot_count; // The value stack follows the variables.
    bool has_begun;
};

struct ht_frame ht_frame_read(const void *frame);

// The object in a slot, or NULL.
HT_INLINE const void *ht_slot_object(uintptr_t slot) {
    enum { TAG_BITS = 3 }; // Both are set in a small integer.
    return (slot & TAG_BITS) == TAG_BITS ? NULL : (const void *)(slot & ~(uintptr_t)TAG_BITS);
}

// The variables of a code object's frames: its locals, then its cells, and last its free variables.
size_t ht_variable_count(const void *code);
uint32_t ht_variable_name(const void *code, size_t index);
