// Reads the stack of a blocked thread of another process. The thread is not held, and may wake meanwhile: so a reading
// comes first, and only a caller that finds the thread still asleep afterwards asks for its node.
#pragma once

#include "ledger/waits.h"
#include "recorder/waits/asyncio.h"
#include "recorder/waits/code.h"
#include "recorder/waits/task.h"
#include "stack/tags.h"

struct ht_remote_stack {
    struct ht_remote_code code;
    struct ht_remote_interpreter interpreter;
    struct ht_remote_tasks tasks;
    struct ht_process_description description; // Only `depth` and `native_frames` need be set.
    uint64_t modules_generation, code_generation;

    // The last reading.
    struct ht_blocking blocking;
    HT_VECTOR(struct ht_remote_frame {
        uint32_t site;
        uintptr_t sp;
    }) calls;                     // Native, innermost first.
    bool is_truncated, is_broken; // Of the native part.
    uintptr_t work_address;       // Of the thread's struct ht_thread_work, or 0.
    uint32_t submitter;           // A node of the ledger, or 0.
    HT_VECTOR(struct ht_tag) tags;
};

void ht_remote_stack_deinit(struct ht_remote_stack *stack);

// Before each round of readings.
void ht_remote_stack_describe(struct ht_remote_stack *stack, const struct ht_process_description *description);

// Does what it can of a reading beforehand, since the shorter that is, the shorter the waits that can be read.
void ht_remote_stack_prepare(struct ht_remote_stack *stack, int tid);

// After a failure, ht_remote_refusal says whether the system forbade it. Where `blocking` has no stack pointer, only
// Python frames are read.
bool ht_remote_stack_read(struct ht_remote_stack *stack, int tid, const struct ht_blocking *blocking,
                          uintptr_t work_address);

// The node of the task with this index in `tasks`, or 0 if that is not suspended. `tid` is any living thread.
uint32_t ht_remote_stack_of_task(struct ht_remote_stack *stack, int tid, size_t index);

// The capture's node for the last reading: the one that the agent's walker would give. `origin` is the node that the
// thread's stacks hang from when they have no Python frames, and `submitter` the capture's node for the reading's.
uint32_t ht_remote_stack_node(struct ht_remote_stack *stack, uint32_t origin, uint32_t submitter);
