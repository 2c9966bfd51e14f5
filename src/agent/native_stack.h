// The calling thread's native stack. Unwinding stops where the stack that was seen last still stands.
#pragma once

#include "agent/modules.h"
#include "agent/path.h"
#include "agent/thread.h"

struct ht_native_call {
    struct ht_registers registers;
    union ht_code_site site;
    uint32_t proof_count; // The callers are unchanged if this many proofs hold,
    bool fp_matters;      // and, if this is set, the frame pointer is the same.
};

// A word of the stack that unwinding relied on.
struct ht_stack_proof {
    uintptr_t address, value;
};

struct ht_native_stack {
    struct ht_path path;
    struct ht_native_call *calls;  // Root first, one for each step of the path.
    struct ht_native_call *fresh;  // Innermost first.
    struct ht_stack_proof *proofs; // Root first.
    uint64_t generation;
    uint64_t standing_for; // The serial of the thread whose whole stack `calls` was; else 0.
};

enum { HT_PROOFS_PER_CALL = 3 };

// `hook_frame` is from HT_CALLER.
void ht_native_stack_update(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame);
