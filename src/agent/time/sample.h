// Turns the instruction that a signal has interrupted into a stack in the ledger's part for time.
//
// Whatever takes a sample is safe in a signal handler, wherever that lands: it takes no lock, allocates nothing, shares
// no state with the hooks' walkers, keeps its arrays off the stack, and tests each address before it reads there.
#pragma once

#include "agent/core/probe.h"
#include "agent/stacks/modules.h"
#include "agent/time/table.h"
#include "stack/tags.h"

struct ht_sampled_call {
    uintptr_t address, sp; // The address lies within the instruction.
    uint32_t frame;        // 0 within the agent itself.
    bool is_trace;         // Of Python's JIT.
};

static inline bool ht_call_is_foreign(const struct ht_sampled_call *call) {
    return call->frame && ht_is_foreign_code(call->address);
}

struct ht_time_path_entry {
    uint32_t frame, node;
};

// The room for one sample. The calls are innermost first.
struct ht_time_sample {
    size_t index, opening;
    bool is_truncated, is_native_broken, is_python_broken;
    bool is_collecting; // The thread is in Python's garbage collector.
    const struct ht_python_layout *layout;
    const void *python_state; // NULL without Python frames.
    union ht_work work;
    size_t native_count, python_count;
    struct ht_sampled_call *native;
    struct ht_python_call *python;      // Each `key` becomes the call's frame, or 0 if it is left out.
    struct ht_time_path_entry *entries; // Of the last stack that was built here, root first.
    size_t entry_count;
    struct ht_probe probe;
    struct ht_time_text text;
    char maps_line[2 * HT_LEDGER_TEXT_BYTES];
};

// Makes the tables if need be, and empties them. Returns false if there is no memory.
bool ht_time_samples_open(bool has_tables);

// Returns NULL unless time is being sampled and there is room. The tables and the ledger stay until it is given back.
struct ht_time_sample *ht_time_sample_take(void);
void ht_time_sample_give_back(struct ht_time_sample *sample);

// Waits, for a few seconds at most, for the samples that are under way. Returns whether they have ended.
bool ht_time_samples_wait(void);

// Comes first in a sample. Where another signal was delivered together with ours, its handler has been entered but has
// used no time. This gives the context that that signal interrupted, and otherwise the same one.
const ucontext_t *ht_time_sample_context(struct ht_time_sample *sample, const ucontext_t *context);

// Returns false if the interpreter has been caught while it links or unlinks a frame.
// `has_storage`: the thread has thread-local storage of its own.
bool ht_time_sample_begin(struct ht_time_sample *sample, bool has_storage);

// Sets the key's `node` and `is_python`, and if the stack has Python frames, makes its submitter the `origin`.
void ht_time_sample_finish(struct ht_time_sample *sample, const ucontext_t *context, struct ht_time_key *key);

// The parts of a sample, in sample_native.c, sample_python.c and sample_split.c.

void ht_time_unwind(struct ht_time_sample *sample, const ucontext_t *context);
uint32_t ht_time_native_frame(struct ht_time_sample *sample, uintptr_t address);

void ht_time_walk_python(struct ht_time_sample *sample, const struct ht_python_layout *layout);

// Whether the time is the interpreter's, if the innermost Python frame has called this many native ones.
bool ht_time_is_python(const struct ht_time_sample *sample, size_t callees);
