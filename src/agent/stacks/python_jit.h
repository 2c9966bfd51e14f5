// Recognises the traces that CPython's JIT compiles, from 3.13 on. They update a frame's
// instruction pointer only before an instruction that may run other code. So in between, the frame's line is stale.
#pragma once

#include "arch/arch.h"
#include "stack/cfi.h"
#include "stack/python_frames.h"

// Set for good once there may be traces.
extern HT_HIDDEN bool ht_python_jit_is_on;

void ht_python_jit_start(void);

// For each call that makes memory executable. `caller` is its return address.
void ht_python_jit_note_new_code(uintptr_t caller);

struct ht_trace {
    const uint8_t *description; // The caller's to set: what is registered for the code, or NULL. 3.15 registers traces.
    union ht_rule rule;
    bool keeps_line; // The trace has set the instruction pointer for the call that it is making.
};

// Whether the generated code at `registers` is a trace that runs `call`, which has its anchor. Signals: safe.
bool ht_python_jit_find_trace(const struct ht_python_layout *layout, const struct ht_python_call *call,
                              struct ht_registers registers, bool is_interrupted, struct ht_trace *trace);

// As ht_python_jit_find_trace, from inside a hook, for any of the calling thread's Python frames.
bool ht_python_jit_find_own_trace(struct ht_registers registers, struct ht_trace *trace);
