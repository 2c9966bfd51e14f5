// The asyncio tasks of another process, which goes on running: lists them, and reads where one is suspended.
#pragma once

#include "recorder/waits/interpreter.h"

// A zeroed one is ready.
struct ht_remote_tasks {
    // What has been found out, or 0.
    uintptr_t modules, set;  // sys.modules, and before 3.14 asyncio's set of weak references.
    size_t module_count;     // When the set was last looked for.
    size_t list_offset;      // From 3.14: of the head of the list in a thread's state.
    size_t coroutine_offset; // In a task of the C class.

    // The last listing: weak references, and from 3.14 the tasks' links. Some tasks may have ended.
    HT_VECTOR(uintptr_t) all;
};

// `tid` is any living thread. Lists none if the process does not use asyncio.
void ht_remote_tasks_list(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter, int tid);

// Fills the interpreter's calls with at most `limit` of a listed task's, and returns the task's contextvars.Context.
// Leaves no calls unless it is suspended. Works inside ht_remote_try.
const void *ht_remote_tasks_read(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter, size_t index,
                                 size_t limit);
