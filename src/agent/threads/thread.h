// What the agent keeps for each thread. Records are reused and never freed.
#pragma once

#include <pthread.h>

#include "agent/core/state.h"
#include "agent/store/peak.h"

// A thread's part in a thread pool. See stacks/handoffs.h.
struct ht_thread_pool_member {
    struct ht_thread_pool *pool; // NULL for a plain thread.
    uint32_t pools_seen;         // How many pools there were when that was decided.
    bool has_waited;             // For work, in the pool's library.
    bool is_busy;                // It has been seen at work since it last waited. Other threads read this.
    bool has_just_submitted;     // Its last hooked call woke one thread.
    uint32_t task_base;          // Its `base` when it last allocated; 0 if it has waited or woken a thread since.
    uint64_t starter;            // The serial of the thread outside the pool that started it, or 0.
    uint64_t stamp;              // The pool's, when `base` was found.
    int64_t tick_ns;             // The kernel's tick in which `base` was last needed,
    uint32_t uses;               // and how often it has been in that tick.
};

struct ht_thread {
    _Alignas(64) struct ht_peak_counter counter;
    struct ht_walker *walker;       // The one it used last; see walker.h.
    struct ht_walker *ready_walker; // NULL unless it holds that walker and has the right slot.
    uintptr_t last_block;           // See churn.h, for `sizes` and `last_countdown` too.
    // For blocks without a stack, with stacks on and off; 0 until needed.
    uint32_t stackless_rows[2][HT_ALLOCATOR_COUNT];
    uint32_t sizes;
    uint32_t creator_node; // The stack that created it.
    uint64_t allocations;  // For the reservoir, by all the threads that have had the record.
    bool holds_walker, is_reading_python;
    bool is_inside;       // See gate.h.
    uint16_t slot;        // 0 until it first records an allocation.
    bool has_right_slot;  // Cleared when any thread renames it.
    uint8_t origin_depth; // How many thread starts lie under `origin`.
    uint32_t origin;      // The stack that started it, or its pool's marker.
    uint32_t base;        // What its stacks hang from when they have no Python frames: `origin`, or a waiting call.
    uint64_t serial;      // Different for every thread that has the record.

    uint64_t last_countdown;
    struct ht_tally sized; // See api/sized.h. By all the threads that have had the record.

    struct ht_thread_pool_member member;
    struct ht_handoff *handoffs; // A list of those that the record's threads have made.
    uint32_t handoff_depths[16]; // Low halves of stack pointers at which it has made one outside a signal handler.

    uintptr_t stack_top, stack_low; // [stack_low, stack_top) is known to be this thread's stack.
    uintptr_t stack_floor;          // Nothing below it is.

    void *(*routine)(void *);
    void *argument;
    size_t stack_bytes; // Of the stack that glibc maps for it; 0 if the program provides one.

    // Under the lock.
    pthread_t handle;
    char name[HT_THREAD_NAME_BYTES];
    struct ht_thread *next, *next_unused;
};

bool ht_threads_start(void);

// For a new recording, which may be at a level where every block has a stack. Needs the gate closed, and the lock.
void ht_threads_reset(void);

// Every record, linked through `next`. Any thread may follow the list.
struct ht_thread *ht_threads(void);

// A record for a thread that is about to be created, or NULL. Give it to ht_thread_attach or ht_thread_discard.
struct ht_thread *ht_thread_create(void);
void ht_thread_discard(struct ht_thread *thread);
void ht_thread_attach(struct ht_thread *thread);

// The calling thread's record, made if need be. NULL if recording has been abandoned.
struct ht_thread *ht_thread_require(void);

// Tells the record which thread it is for. Once that thread has begun to run, `handle` is not read: it may be freed.
void ht_thread_set_handle(struct ht_thread *thread, uint64_t serial, const pthread_t *handle);

void ht_thread_rename(pthread_t handle, const char *name);

// Gives the calling thread a slot, under `name` unless it has a name already. False if recording has been abandoned.
bool ht_thread_take_slot(struct ht_thread *thread, const char name[HT_THREAD_NAME_BYTES]);

HT_INLINE struct ht_thread *ht_thread_for_allocation(void) {
    struct ht_thread *thread = ht_tls.thread;
    return ht_likely(ht_load(thread->has_right_slot)) ? thread : ht_upcall_prepare_thread();
}

// Returns the calling thread's record, and with that leaves the gate.
void ht_thread_detach(void);

// Whether `address` is on the calling thread's own stack, rather than a coroutine's or a signal handler's.
bool ht_thread_owns_stack_at(struct ht_thread *thread, uintptr_t address);
