// What a snapshot asks of CPython: a moment at which no thread is halfway through changing an object.
#pragma once

#include "agent/objects/walk.h"

// Looks for the interpreter. Without `among_all` only one that the agent has adopted is found; with it, the caller
// holds the loader's lock.
void ht_snapshot_python_find(bool among_all);

// Whether there is an interpreter that has started, and has not begun to finalize. The others need that.
bool ht_snapshot_python_is_running(void);

// Whether the calling thread has the GIL. In a free-threaded build, whether it is attached to the interpreter.
bool ht_snapshot_python_holds_gil(void);

// Has the main thread call `function` between two instructions, once it runs any. Returns false if its queue is full.
// Since 3.12 it can be `on_any_thread`. That takes the locks of the GIL and of the list of threads, which a thread that
// is allocating, or was interrupted while it ran, may hold itself.
bool ht_snapshot_python_call_soon(int function(void *argument), void *argument, bool on_any_thread);

// Takes the GIL, or stops the other threads of a free-threaded build, calls `function`, and undoes that. Not for a
// hook. Without an interpreter it only calls the function.
void ht_snapshot_python_call_alone(void function(void *context), void *context);

bool ht_snapshot_python_is_collecting(void);

// In the clone: makes a thread state current. At the end it also asks each thread's own storage for its state, since
// finalization has taken those of daemon threads off the list.
void ht_snapshot_python_prepare_clone(struct ht_walk_thread *threads, size_t count, bool is_end);
