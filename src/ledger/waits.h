// What the recorder needs in order to read a process's waiting threads from outside. It finds the rest in /proc.
#pragma once

#include "base/compiler.h"

enum { HT_LEDGER_THREAD_EVENTS = 8192 };

// A thread publishes an event when it begins, changes its slot and ends. So even one that no sample meets has its time
// counted.
struct ht_thread_event {
    int64_t time_ns, cpu_ns; // The second is the thread's own CPU clock.
    uint64_t work;           // The address of its struct ht_thread_work.
    int32_t tid;             // As the process sees it.
    uint32_t origin;         // The node that its stacks hang from when they have no Python frames.
    uint16_t slot;
    uint16_t is_last;
    uint32_t number; // Its position among all events, from 1. Stored last.
};

// The addresses are the process's.
struct ht_process_description {
    uint64_t agent_code;         // Any address within the module whose frames are left out of stacks; or 0.
    uint64_t link_maps;          // The first of the loader's list.
    uint64_t modules_generation; // Of a word that changes when a library may have gone.
    uint64_t code_generation;    // Of a word that changes when a Python code object dies.
    uint64_t tags;               // Of the pointer to the struct ht_tags.
    uint64_t python_runtime, python_runtime_bytes;
    uint32_t is_free_threaded;
    uint32_t python_minor; // 0 until there is an interpreter. Stored after the three before it.
    uint32_t native_frames, depth;
};

struct ht_ledger_waits {
    struct ht_process_description description;
    uint32_t event_count;                                   // 0 until the description is there.
    struct ht_thread_event events[HT_LEDGER_THREAD_EVENTS]; // A ring.
};
