// The calling thread's Python stack as frames of the ledger. Only those that differ from the last stack are looked up.
#pragma once

#include "agent/stacks/python.h"
#include "agent/store/path.h"
#include "stack/python_chain.h"

struct ht_python_stack {
    struct ht_path path;
    struct ht_python_call *calls_end; // Before it is one call for each entry of the path. See ht_python_stack_calls.
    uint64_t generation;              // In which the chain was read.
    struct ht_python_chain chain;
};

// Makes room for stacks of `depth` calls. On failure it abandons recording.
void ht_python_stack_init(struct ht_python_stack *stack, size_t depth);

// The two ways of ht_python_stack_update: for any stack, and for one whose innermost frame alone has moved on.
void ht_python_stack_follow(struct ht_python_stack *stack, const struct ht_python_layout *layout, const void *top);
void ht_python_stack_move_top(struct ht_python_stack *stack, const struct ht_python_layout *layout,
                              struct ht_python_link *link);

HT_INLINE bool ht_python_stack_has_same_callers(const struct ht_python_stack *stack,
                                                const struct ht_python_layout *layout,
                                                const struct ht_python_link *link, const void *top) {
    return link->frame == top && ht_python_pointer(top, layout->frame_previous) == link[-1].frame &&
           stack->generation == ht_python_generation() && ht_python_position_tells_code(layout) &&
           ht_chain_first_broken(layout, link - 1, false) == stack->chain.links;
}

// Returns false if there are no Python frames, and may then leave the stack as it was. `holds_gil` allows a quicker way
// to them.
HT_INLINE bool ht_python_stack_update(struct ht_python_stack *stack, struct ht_thread *thread, bool holds_gil) {
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    const void *state = holds_gil && layout && layout->minor >= 12 ? ht_python.current_state() : NULL;
    if (!state && layout)
        state = ht_python.thread_state();
    const void *top = ht_likely(state) ? ht_python_top_frame(layout, state) : NULL;
    struct ht_python_link *link = &stack->chain.links[stack->chain.count];
    if (top && !ht_python_stack_has_same_callers(stack, layout, link, top))
        ht_python_stack_follow(stack, layout, top);
    else if (top && link->instruction != ht_python_instruction(layout, top, false))
        ht_python_stack_move_top(stack, layout, link);
    ht_python_end_reading(thread);
    return top;
}

// After an update: the calls, innermost first, of which only the anchors are set. NULL if Python has begun to finalize.
const struct ht_python_call *ht_python_stack_calls(struct ht_python_stack *stack, struct ht_thread *thread);
