// At the exact level, finds the row of a stack that has been seen lately, without naming its frames.
//
// A stack is known by its print: a hash of the instruction that each frame is at. Many prints may come to one row,
// since rows go by lines.
#pragma once

#include "agent/stacks/handoffs.h"
#include "agent/stacks/native_stack.h"
#include "agent/stacks/python.h"
#include "stack/python_fingerprint.h"

struct ht_recent_rows {
    uint64_t seed; // Stands in a print for all that a row depends on beside the frames and the allocator.
    struct ht_native_stack *native;
    // A call into C makes many allocations from one stack. The processor predicts that, and runs ahead of the print.
    struct {
        uint64_t print;
        uint32_t row;
    } last[HT_ALLOCATOR_COUNT];
    uint32_t searches_left, misses; // In this trial or rest; see recent_rows.c.
    struct ht_python_prefix trunk;
};

bool ht_recent_rows_start(void);

// For a thread that has just taken them, or changed its slot.
void ht_recent_rows_reset(struct ht_recent_rows *recent, const struct ht_thread *thread,
                          struct ht_native_stack *native);

// `print` is 0 if there is none, and `native_hash` if it is not known or not needed.
uint32_t ht_recent_rows_search(struct ht_thread *thread, struct ht_recent_rows *recent, const void *hook_frame,
                               enum ht_allocator allocator, uint64_t print, uint64_t native_hash);

// Returns whether there are any Python frames. `holds_gil` allows a quicker way to them.
HT_INLINE bool ht_print_python_frames(struct ht_thread *thread, struct ht_recent_rows *recent, bool holds_gil,
                                      uint64_t *print) {
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    const void *state = holds_gil && layout && layout->minor >= 12 ? ht_python.current_state() : NULL;
    if (!state && layout)
        state = ht_python.thread_state();
    const void *frame = ht_likely(state) ? ht_python_top_frame(layout, state) : NULL;
    if (ht_likely(frame))
        *print = ht_python_fingerprint(layout, &recent->trunk, frame, *print + ht_acquire(ht_python.frames.generation));
    ht_python_end_reading(thread);
    return frame;
}

// The row for a block under the caller's stack. Returns 0 if recording has been abandoned.
HT_INLINE uint32_t ht_recall_row(struct ht_thread *thread, struct ht_recent_rows *recent, const void *hook_frame,
                                 enum ht_allocator allocator, bool holds_gil) {
    uint64_t print = recent->seed, native_hash = 0;
    bool has_python =
        (holds_gil || ht_load(ht_python.layout)) && ht_print_python_frames(thread, recent, holds_gil, &print);
    if (!has_python && ht_handoff_follow(thread, hook_frame))
        print = ht_hash_mix(print + thread->base);
    if (ht_wants_native_frames(ht_settings.native_frames, has_python) && print) {
        native_hash = ht_native_stack_hash(recent->native, thread, hook_frame);
        print = ht_hash_word(print) + native_hash;
    }
    if (ht_likely(print == recent->last[allocator].print))
        return recent->last[allocator].row;
    return ht_recent_rows_search(thread, recent, hook_frame, allocator, print, native_hash);
}
