// What a process hands to the clone that it is making. The plan is in a shared mapping, so that the process can add
// what it learns only afterwards.
#pragma once

#include "agent/core/state.h"
#include "agent/objects/walk.h"
#include "agent/snapshot/clone.h"

enum { HT_MOST_WALK_THREADS = 8192, HT_SIGNAL_STACK_BYTES = 64 << 10 };

// Private memory: the clone's stack for signals, and above it the stack of the helper and then of the clone.
#define HT_CLONE_STACKS_BYTES ((size_t)HT_SIGNAL_STACK_BYTES + HT_WALK_STACK_BYTES + (64 << 10))

struct ht_clone_plan {
    struct ht_snapshot_request request;
    struct ht_snapshot_header header;
    struct ht_walk_request walk;
    char *stacks;
    long connection, file; // The helper's descriptors.
    int descriptor_limit;  // The program's are below it. 0 if unknown.
    int failure;           // An errno.
    uint32_t is_complete;  // Release, with the acquire in the clone: the threads are final.

    char agent[offsetof(struct ht_agent, filter)]; // The kernel wipes the original.
    _Alignas(8) char text[4096];                   // Scratch, since a hook has little stack.
    int64_t thread_cpu_ns[HT_MOST_WALK_THREADS];
    struct ht_walk_thread threads[HT_MOST_WALK_THREADS];
};

// The clone's whole life. All its signals are blocked, and it has the plan's two descriptors alone.
__attribute__((noreturn)) void ht_clone_main(struct ht_clone_plan *plan);
