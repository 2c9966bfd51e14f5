// The only calls that run from a lower layer of the agent to a higher one. They are bound when the agent is linked,
// since the first malloc comes before any constructor. None is on a fast path.
#pragma once

#include "base/compiler.h"

struct ht_object;
struct ht_python_layout;
struct ht_thread;
struct link_map;

// agent.c: in a new program or a forked child, begins to record if that is wanted. Later calls do nothing.
void ht_upcall_init(void);

// process/give_back.c: abandons recording and unmaps the agent's memory, if that is at least `least_bytes` and the
// calling thread is outside the gate. Returns whether the memory has been given back.
bool ht_upcall_give_back(int64_t least_bytes);

// process/thread_events.c, for the calling thread. Preparing gives it a name and a slot, and returns NULL if recording
// has been abandoned.
void ht_upcall_thread_attached(struct ht_thread *thread);
struct ht_thread *ht_upcall_prepare_thread(void);

// stacks/walker.c: releases the walker of a thread that has ended. Needs the lock.
void ht_upcall_release_walker(struct ht_thread *thread);

// time/timers.c: learns what a signal handler may not, which is the calling thread's name and whether an interpreter
// has been loaded or is ending. From inside the gate, or with the session's lock.
void ht_upcall_poll_timers(void);

// snapshot/moments.c, from inside the gate. The heap has grown by a block of about this size; any lock may be held.
void ht_upcall_heap_grew(size_t block_bytes);

// snapshot/moments.c, from inside the gate and without a lock, while ht_agent.snapshot_step is set.
void ht_upcall_step_before_allocating(void);
void ht_upcall_step_before_freeing(size_t block_bytes);

// process/interpreter.c: an interpreter has been loaded, has begun to finalize, or has started again.
void ht_upcall_interpreter_changed(void);

// hooks/python_modules.c: hooks the Python modules that hand work on, if some may be new and the calling thread holds
// the GIL. `dead_code` is a code object that is dying, which may be a module's body, or NULL.
void ht_upcall_hook_python_modules(const void *dead_code);

// hooks/python_install.c: hooks CPython's three allocator domains, and returns false if a function for that is missing.
// `type_holder` is the first object that may define CPython's types.
bool ht_upcall_hook_python(const struct ht_object *python, const struct link_map *type_holder,
                           const struct ht_python_layout *layout);
