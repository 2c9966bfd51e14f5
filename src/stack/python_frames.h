// Reads CPython's frames and code objects straight from memory. It calls nothing in the interpreter, needs no GIL,
// and is sound for the calling thread's own frames while it is inside an allocator.
#pragma once

#include "stack/memory.h"
#include "stack/python_layout.h"

#define ht_python_field(type, object, offset) ht_peek(type, (uintptr_t)(object) + (uintptr_t)(offset))
#define ht_python_pointer(object, offset) ((const void *)ht_python_field(uintptr_t, object, offset))

#define HT_NO_ANCHOR UINTPTR_MAX

struct ht_python_call {
    uint64_t key; // Equal for frames at the same instruction of the same living code object.
    const void *frame;
    uintptr_t anchor; // An address in the native frame of the evaluator that runs this frame.
};

struct ht_python_cursor {
    const void *frame, *cframe;
};

// The part of the thread state that a walk starts from. On 3.11 and 3.12, ht_python_cursor_open completes it.
HT_INLINE struct ht_python_cursor ht_python_cursor(const struct ht_python_layout *layout, const void *thread_state) {
    return (struct ht_python_cursor){
        .frame = layout->thread_frame ? ht_python_pointer(thread_state, layout->thread_frame) : NULL,
        .cframe = layout->thread_cframe ? ht_python_pointer(thread_state, layout->thread_cframe) : NULL,
    };
}

HT_INLINE void ht_python_cursor_open(const struct ht_python_layout *layout, struct ht_python_cursor *cursor) {
    if (!layout->thread_frame && cursor->cframe)
        cursor->frame = ht_python_pointer(cursor->cframe, layout->cframe_frame);
}

HT_INLINE uint64_t ht_python_key(const void *frame, size_t code, size_t position) {
    return (ht_python_field(uint64_t, frame, code) << 17) + ht_python_field(uint64_t, frame, position);
}

// The innermost frame that is not a shim, or NULL.
HT_INLINE const void *ht_python_top_frame(const struct ht_python_layout *layout, const void *thread_state) {
    struct ht_python_cursor cursor = {0};
    if (ht_likely(layout->thread_frame)) {
        cursor.frame = ht_python_pointer(thread_state, layout->thread_frame);
    } else {
        cursor = ht_python_cursor(layout, thread_state);
        ht_python_cursor_open(layout, &cursor);
    }
    while (cursor.frame &&
           ht_unlikely(ht_python_field(uint8_t, cursor.frame, layout->frame_owner) >= HT_PYTHON_FIRST_SHIM_OWNER))
        cursor.frame = ht_python_pointer(cursor.frame, layout->frame_previous);
    return cursor.frame;
}

// Fills `calls`, innermost first, and returns how many there are: at most `limit`. Anchors are left unset unless asked
// for.
HT_INLINE size_t ht_python_walk(const struct ht_python_layout *layout, struct ht_python_cursor cursor,
                                struct ht_python_call *calls, size_t limit, bool with_anchors) {
    const size_t previous = layout->frame_previous, code = layout->frame_code, position = layout->frame_position,
                 owner = layout->frame_owner;
    struct ht_python_call *call = calls, *end = calls + limit, *unanchored = calls;
    for (const void *frame = cursor.frame; frame; frame = ht_python_pointer(frame, previous)) {
        if (ht_python_field(uint8_t, frame, owner) >= HT_PYTHON_FIRST_SHIM_OWNER) {
            // A shim lives on the C stack, in the evaluator that runs the frames above it.
            while (with_anchors && unanchored < call)
                unanchored++->anchor = (uintptr_t)frame;
            continue;
        }
        if (call == end)
            break;
        call->key = ht_python_key(frame, code, position);
        call++->frame = frame;
        if (with_anchors && layout->cframe_previous && cursor.cframe &&
            (!layout->frame_is_entry || ht_python_field(uint8_t, frame, layout->frame_is_entry))) {
            // Each evaluator has a C frame on its stack. The last of the chain is in the thread state instead.
            const void *outer = ht_python_pointer(cursor.cframe, layout->cframe_previous);
            while (outer && unanchored < call)
                unanchored++->anchor = (uintptr_t)cursor.cframe;
            cursor.cframe = outer;
        }
    }
    while (with_anchors && unanchored < call)
        unanchored++->anchor = HT_NO_ANCHOR;
    return (size_t)(call - calls);
}

HT_INLINE const void *ht_python_code(const struct ht_python_layout *layout, const void *frame) {
    enum { TAG_BITS = 3 };
    return (const void *)(ht_python_field(uintptr_t, frame, layout->frame_code) & ~(uintptr_t)TAG_BITS);
}

// From 3.13, `entry` is where the runtime's own table has the offset. Before, it is the offset.
HT_INLINE size_t ht_python_offset(const struct ht_python_layout *layout, const void *runtime, uint16_t entry) {
    return layout->minor >= 13 ? ht_python_field(size_t, runtime, entry) : entry;
}

// Whether some thread of the interpreter is collecting garbage.
static inline bool ht_python_is_collecting(const struct ht_python_layout *layout, const void *runtime,
                                           const void *interpreter) {
    return ht_python_field(int, interpreter,
                           ht_python_offset(layout, runtime, layout->interpreter_collector) +
                               ht_python_offset(layout, runtime, layout->collector_is_running));
}

struct ht_python_location {
    const void *name, *file; // String objects.
    uint32_t line;           // 0 if the instruction has none.
    bool is_coroutine;
};

// How far one code object's line table has been read, or zeros. Without it, running down a long module would take
// quadratic time.
struct ht_python_bookmark {
    const uint8_t *next;
    int64_t line, covered;
};

// Returns false for a frame that has not begun to run, which Python's own tracebacks leave out too.
bool ht_python_location(const struct ht_python_layout *layout, const void *frame, struct ht_python_bookmark *bookmark,
                        struct ht_python_location *location);

struct ht_python_characters {
    const void *start;
    size_t count, width;
    bool is_ascii;
    bool is_apart; // An instance of a subclass of str: `start` is where the pointer to them is.
};

// Reads no more of a string object than an ASCII one has before its characters.
struct ht_python_characters ht_python_characters(const struct ht_python_layout *layout, const void *string);

// Copies a string object as UTF-8, cut to `capacity` bytes, and returns the length.
size_t ht_python_string(const struct ht_python_layout *layout, const void *string, char *out, size_t capacity);
