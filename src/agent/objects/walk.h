// Walks the heap of a snapshot's clone, and writes the graph of what holds what (ledger/graph.h).
//
// Only a clone may call it, once. It runs none of the program's code, takes no lock, and maps its own memory, which it
// never gives back. It reads the agent's tables and the ledger, and writes to neither. A corrupt object can make it
// crash or loop.
#pragma once

#include "arch/arch.h"
#include "arch/frames.h"
#include "stack/python_layout.h"

enum { HT_WALK_STACK_BYTES = 1 << 20 };

struct ht_walk_thread {
    int tid;
    uintptr_t descriptor; // glibc's, at the top of its stack's mapping. 0 if unknown.

    // Zeros for a thread that was running. Of one that was waiting, only `sp` and `pc` are known, with the arguments of
    // its system call. A thread in an injected call is listed again with its own stack, which has its registers at the
    // bottom.
    struct ht_registers registers;
    uintptr_t arguments[6];

    const void *python_state; // Only at the end, when finalization has taken daemon threads off Python's list.
};

struct ht_walk_request {
    // Takes the next piece of the graph, at most 64 KiB. The walk ends the process if this returns false.
    bool (*write)(void *context, const void *bytes, size_t size);
    void *context;

    // Whether the clone has the agent's tables of blocks, and the ledger mapped for reading.
    bool has_blocks;

    // Whether the agent has seen every block since the process began.
    bool knows_all_blocks;

    // The stack pointer of the thread that made the clone, below its saved registers.
    uintptr_t stack_pointer;

    const struct ht_walk_thread *threads; // The first made the clone.
    size_t thread_count;
    uintptr_t own_start, own_end; // The clone's own stacks.

    uint64_t *progress; // For the number of objects and blocks so far, which a signal handler reads.
};

// The caller gives it a stack of HT_WALK_STACK_BYTES. When the clone was made, no thread was changing Python's objects
// or collecting them. If the walk gets no memory, it ends the process with the status ENOMEM.
void ht_walk_heap(const struct ht_walk_request *request);

// For the handler of a fault. It does not return if the walk can go on.
void ht_walk_on_fault(int signal_number);
