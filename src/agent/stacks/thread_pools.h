// The libraries that start threads in a Python process. Each one's threads count as a pool, whose work goes to the
// Python call that has handed it over: see handoffs.h.
//
// The list only grows, and a forked child inherits it, as it does the hooks in those libraries.
#pragma once

#include "agent/loader/loader.h"

enum ht_thread_pool_trait {
    HT_POOL_IS_INSTALLED = 1,     // Not the user's own code, so its work never goes to the line that started a thread.
    HT_THREAD_POOL_IS_OPENMP = 2, // Work is handed over by a call into the library, and not by one that it makes.
    HT_POOL_IS_PER_CALLER = 4,    // A thread works only for the one that started it.
    HT_THREAD_POOL_SPINS = 8,     // Its threads stay awake for long, and a handoff then touches only a mutex.
    HT_POOL_READS_AHEAD = 16, // Its tasks may outlive their call. A new one wakes one thread, and a finished one all.
};

struct ht_thread_pool {
    uintptr_t start, end; // Of the library. Empty once another has been loaded there.
    uint64_t path_hash;
    uint64_t hooked_in; // One more than the modules' generation in which the library was last hooked.
    uint8_t traits;
    char words[47]; // Of its marker, such as [polars threads].

    // Guesses at whether its threads are awake. Any thread writes them, and a lost update does no harm.
    uint32_t early_calls_left;
    int64_t spins_until_ns;

    // The rest is made again with the agent's tables.
    uint32_t frame, node; // The marker, and the stack that is the marker alone.
    struct ht_handoff *handoffs;
    uint64_t stamp;     // Changes with every handoff.
    bool has_leftovers; // Tasks have outlived their call, and the pool has not been idle since.
    bool has_new_task;  // One has been submitted, and no thread has been heard from since.
    uint32_t last_node; // Of the last handoff.
};

extern HT_HIDDEN uint32_t ht_thread_pool_count;

// With the tables, and after the stack table.
void ht_thread_pools_start(void);

// The pool of a library that starts threads, which is added if need be. NULL for the program itself, the interpreter
// and the runtimes of C and C++, and if there is no room. Needs the lock.
struct ht_thread_pool *ht_thread_pool_of(const struct ht_object *library);

// A thread that is still awake takes a job unwoken, perhaps before its caller has begun to wait. So for a while after
// any sign of life, a call into the library counts as a handoff from its start. Signals: safe.
void ht_thread_pool_note_activity(struct ht_thread_pool *pool);

// Counts such an early handoff. When `early_calls_left` is 0, calls that need no pool cost next to nothing.
void ht_thread_pool_note_early_call(struct ht_thread_pool *pool);

// The library that a thread will run, given the arguments of pthread_create. Needs the lock.
bool ht_library_of_new_thread(uintptr_t routine, const void *argument, struct ht_object *library);

// A thread's routine is among this many of its outermost frames, after those of libc, the agent and std::thread.
enum { HT_THREAD_ROOT_FRAMES = 6 };

// NULL if the address is in no pool's library. Signals: safe.
struct ht_thread_pool *ht_thread_pool_at(uintptr_t address);

// For a thread whose start no hook saw: the pool that its outermost frames belong to, or NULL. From inside the gate.
struct ht_thread_pool *ht_thread_pool_of_caller(const void *hook_frame);
