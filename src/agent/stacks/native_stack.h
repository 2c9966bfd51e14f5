// The calling thread's native stack. Unwinding stops at the outer calls that it has in common with the last one.
#pragma once

#include "agent/stacks/known_stacks.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/python_jit.h"
#include "agent/store/path.h"
#include "agent/threads/thread.h"

struct ht_native_call {
    struct ht_registers registers;
    union ht_code_site site;
    uint32_t check_count; // The callers are unchanged if this many checks pass,
    bool fp_matters;      // and, if this is set, the frame pointer is the same.
};

struct ht_native_stack {
    struct ht_path path;
    struct ht_native_call *calls;  // Root first, one for each entry of the path.
    struct ht_native_call *fresh;  // Innermost first.
    struct ht_stack_check *checks; // Root first.
    uint64_t generation;
    uint64_t valid_for; // The serial of the thread whose whole stack `calls` was; else 0.

    struct ht_known_stacks *known; // NULL until the walker has unwound many stacks.
    uint64_t known_for, known_generation;
    uint64_t unwindings;
};

enum { HT_CHECKS_PER_CALL = 3 };

// `hook_frame` is from HT_CALLER.
void ht_native_stack_update(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame);

void ht_native_stacks_start(void);

// The hash that the path would have. It sets `is_updated`, unless it leaves the path as it was.
uint64_t ht_native_stack_hash(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame,
                              bool *is_updated);

// `native_frames` is an enum ht_native_frames. Under Python's JIT, only they tell whether the innermost line is true.
HT_INLINE bool ht_wants_native_frames(uint64_t native_frames, bool has_python_frames) {
    return has_python_frames ? native_frames == HT_NATIVE_ALWAYS || ht_unlikely(ht_load(ht_python_jit_is_on))
                             : native_frames != HT_NATIVE_NEVER;
}
