// What the agent keeps for each thread. Records are pooled and never freed.
#pragma once

#include <pthread.h>

#include "agent/agent.h"
#include "agent/peak.h"

struct ht_thread {
    _Alignas(64) struct ht_share share;
    struct ht_walker *walker; // The one it used last; see walker.h.
    uint16_t slot;            // 0 until it first records an allocation.
    bool has_right_slot;      // Cleared when any thread renames it.
    uint8_t origin_depth;     // How many thread starts lie under `origin`.
    uint32_t origin;          // The node that its stacks hang from when they have no Python frames.
    uint64_t serial;          // Different for every thread that has the record.

    uintptr_t stack_top, stack_low; // [stack_low, stack_top) is known to be this thread's stack.
    uintptr_t stack_floor;          // Nothing below it is.

    void *(*routine)(void *);
    void *argument;

    // Under the lock.
    pthread_t handle;
    char name[HT_THREAD_NAME_BYTES];
    struct ht_thread *next, *next_unused;
};

// Also attaches the calling thread as the process's first.
bool ht_threads_start(void);

// A record for a thread that is about to be created, or NULL. Give it to ht_thread_attach or ht_thread_discard.
struct ht_thread *ht_thread_create(void);
void ht_thread_discard(struct ht_thread *thread);
void ht_thread_attach(struct ht_thread *thread);

// Tells the record which thread it is for. Once that thread has begun to run, `handle` is not read: it may be freed.
void ht_thread_set_handle(struct ht_thread *thread, uint64_t serial, const pthread_t *handle);

void ht_thread_rename(pthread_t handle, const char *name);

// Gives the calling thread a record and a slot. NULL if recording has been abandoned.
struct ht_thread *ht_thread_prepare(void);

HT_INLINE struct ht_thread *ht_thread_for_allocation(void) {
    struct ht_thread *thread = ht_tls.thread;
    return ht_likely(thread && ht_load(thread->has_right_slot)) ? thread : ht_thread_prepare();
}

void ht_thread_detach(void);

// A thread that allocates after its destructor has run gets no other chance to return its record.
HT_INLINE void ht_thread_after_allocation(void) {
    if (ht_unlikely(ht_tls.exited))
        ht_thread_detach();
}

// Whether `address` is on the calling thread's own stack, rather than a coroutine's or a signal handler's.
bool ht_thread_owns_stack_at(struct ht_thread *thread, uintptr_t address);
