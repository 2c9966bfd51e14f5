// Reads the stack of a blocked thread of another process. The thread is not held, and may wake meanwhile: so a reading
// comes first, and only a caller that finds the thread still asleep afterwards asks for its node.
#pragma once

#include "ledger/waits.h"
#include "recorder/waits/code.h"
#include "recorder/waits/interpreter.h"
#include "recorder/waits/task.h"

struct ht_remote_stack {
    struct ht_remote_code code;
    struct ht_remote_interpreter interpreter;
    struct ht_process_description description;
    uint64_t modules_generation, code_generation;

    // The last reading.
    struct ht_blocking blocking;
    HT_VECTOR(struct ht_remote_frame {
        uint32_t site;
        uintptr_t sp;
    }) calls;                     // Native, innermost first.
    bool is_truncated, is_broken; // Of the native part.
};

void ht_remote_stack_deinit(struct ht_remote_stack *stack);

// Before each round of readings.
void ht_remote_stack_describe(struct ht_remote_stack *stack, const struct ht_process_description *description);

// Does what it can of a reading beforehand, since the shorter that is, the shorter the waits that can be read.
void ht_remote_stack_prepare(struct ht_remote_stack *stack, int tid);

// After a failure, ht_remote_refusal says whether the system forbade it.
bool ht_remote_stack_read(struct ht_remote_stack *stack, int tid, const struct ht_blocking *blocking);

// The capture's node for the last reading: the one that the agent's walker would give. `origin` is the node that the
// thread's stacks hang from when they have no Python frames.
uint32_t ht_remote_stack_node(struct ht_remote_stack *stack, uint32_t origin);
