#include "agent/stacks/python_stack.h"

// Returns how many calls are in `fresh`, which is one more than the path has if the stack is too deep.
HT_INLINE size_t update(struct ht_python_stack *stack, const struct ht_python_layout *layout, bool with_anchors) {
    const void *state = ht_python.thread_state();
    if (!state)
        return 0;
    struct ht_python_cursor cursor = ht_python_cursor(layout, state);
    ht_python_cursor_open(layout, &cursor);
    uint64_t generation = ht_acquire(ht_python.frames.generation);
    size_t found = ht_python_walk(layout, cursor, stack->fresh, ht_settings.depth + 1, with_anchors);
    size_t count = ht_min(found, ht_settings.depth), same = 0;
    size_t comparable = stack->generation == generation ? ht_min(count, stack->path.count) : 0;
    const struct ht_python_call *call = stack->fresh + count;
    for (; same < comparable && stack->keys[same] == call[-1].key; call--)
        same++;
    uint64_t hash = ht_path_hash_at(&stack->path, same);
    for (size_t at = same; at < count; at++) {
        stack->keys[at] = (--call)->key;
        hash = ht_path_step_set(&stack->path.steps[at], hash, ht_python_frame(layout, call));
    }
    ht_path_change(&stack->path, same, count, found > count);
    stack->generation = generation;
    return found;
}

bool ht_python_stack_update(struct ht_python_stack *stack, struct ht_thread *thread, bool with_anchors) {
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    bool has_frames = layout && (with_anchors ? update(stack, layout, true) : update(stack, layout, false));
    ht_python_end_reading(thread);
    return has_frames;
}
