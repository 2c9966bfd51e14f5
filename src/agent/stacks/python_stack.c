#include "agent/stacks/python_stack.h"

#include "agent/core/pages.h"

enum { MOST_LINKS_PER_CALL = 3 }; // Its own frame, and two shims.

void ht_python_stack_init(struct ht_python_stack *stack, size_t depth) {
    struct ht_python_chain *chain = &stack->chain;
    chain->capacity = (uint32_t)(MOST_LINKS_PER_CALL * (depth + 1));
    chain->links = ht_pages_take((chain->capacity + 1) * sizeof *chain->links);
    chain->fresh = ht_pages_take(chain->capacity * sizeof *chain->fresh);
    ht_path_init(&stack->path, depth);
    struct ht_python_call *calls = ht_pages_take((depth + 1) * sizeof *calls);
    if (!calls)
        return;
    stack->calls_end = calls + depth;
    stack->calls_end->anchor = HT_NO_ANCHOR;
}

HT_INLINE void adopt(struct ht_python_stack *stack, const struct ht_python_layout *layout,
                     struct ht_chain_change change, bool with_code) {
    struct ht_python_link *link = stack->chain.links + change.kept;
    size_t count = link->call_count, same = count;
    uint64_t hash = ht_path_hash_at(&stack->path, count);
    for (size_t left = change.fresh_count; left;) {
        link = ht_chain_link(layout, &stack->chain, link, stack->chain.fresh[--left], with_code);
        if (link->is_shim)
            continue;
        struct ht_python_call *call = stack->calls_end - count - 1;
        struct ht_path_entry *entry = &stack->path.entries[count];
        // A shim lives on the C stack, in the evaluator that runs the frames above it.
        uintptr_t anchor = link[-1].is_shim ? (uintptr_t)link[-1].frame : call[1].anchor;
        uint32_t frame = ht_python_frame(layout, link->frame);
        same += (same == count) & (entry->frame == frame) & (call->anchor == anchor);
        call->anchor = anchor;
        hash = ht_path_entry_set(entry, hash, frame);
        count++;
    }
    stack->chain.count = change.is_truncated ? 0 : (uint32_t)(link - stack->chain.links);
    ht_path_change(&stack->path, same, count, change.is_truncated);
}

HT_INLINE void follow(struct ht_python_stack *stack, const struct ht_python_layout *layout, const void *top,
                      bool with_code) {
    adopt(stack, layout, ht_chain_compare(layout, &stack->chain, top, ht_settings.depth, with_code), with_code);
}

void ht_python_stack_follow(struct ht_python_stack *stack, const struct ht_python_layout *layout, const void *top) {
    // Another code object may lie where a dead one did.
    uint64_t generation = ht_python_generation();
    if (ht_unlikely(stack->generation != generation)) {
        stack->chain.count = 0;
        stack->generation = generation;
    }
    if (ht_likely(ht_python_position_tells_code(layout)))
        follow(stack, layout, top, false);
    else
        follow(stack, layout, top, true);
}

void ht_python_stack_move_top(struct ht_python_stack *stack, const struct ht_python_layout *layout,
                              struct ht_python_link *link) {
    size_t at = link->call_count - 1;
    uint32_t frame = ht_python_frame(layout, link->frame);
    link->instruction = ht_python_instruction(layout, link->frame, false);
    if (stack->path.entries[at].frame == frame)
        return;
    ht_path_entry_set(&stack->path.entries[at], ht_path_hash_at(&stack->path, at), frame);
    ht_path_change(&stack->path, at, at + 1, false);
}

const struct ht_python_call *ht_python_stack_calls(struct ht_python_stack *stack, struct ht_thread *thread) {
    struct ht_python_call *calls = stack->calls_end - stack->path.count;
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    // Before 3.12 there are no shims, and the anchors are a chain of their own.
    const void *state = layout && layout->cframe_previous ? ht_python.thread_state() : NULL;
    if (state) {
        struct ht_python_cursor cursor = ht_python_cursor(layout, state);
        ht_python_cursor_open(layout, &cursor);
        ht_python_walk(layout, cursor, calls, stack->path.count, true);
        stack->path.merged = 0;
    }
    ht_python_end_reading(thread);
    return layout ? calls : NULL;
}
