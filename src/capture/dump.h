// Where each thread and task of one process was at one moment.
#pragma once

#include "capture/capture.h"

enum ht_thread_state { HT_THREAD_RUNNING, HT_THREAD_WAITING, HT_THREAD_STOPPED, HT_THREAD_STATE_COUNT };

struct ht_dumped_thread {
    int tid;
    enum ht_thread_state state;
    uint32_t name, node; // A string, and 0 for a stack that could not be read.
};

// The asyncio tasks that are suspended at one stack.
struct ht_dumped_tasks {
    uint32_t node, count;
};

struct ht_dump {
    struct ht_capture capture; // Only its stacks, and its run's command and folder.
    int pid;
    HT_VECTOR(struct ht_dumped_thread) threads;
    HT_VECTOR(struct ht_dumped_tasks) tasks; // The most numerous first.
};

static inline void ht_dump_deinit(struct ht_dump *dump) {
    ht_capture_deinit(&dump->capture);
    ht_vectors_free(&dump->threads, &dump->tasks);
}
