// Does one piece of work on another thread, beside the caller's own.
#pragma once

#include <pthread.h>

#include "base/compiler.h"

// A zeroed one has no work.
struct ht_background {
    pthread_t thread;
    bool has_thread;
};

// Does the work at once if no thread can be started, or it is too small to be `worth_a_thread`.
static inline struct ht_background ht_background_start(void *work(void *context), void *context, bool worth_a_thread) {
    struct ht_background task = {0};
    task.has_thread = worth_a_thread && pthread_create(&task.thread, NULL, work, context) == 0;
    if (!task.has_thread)
        work(context);
    return task;
}

static inline void ht_background_finish(struct ht_background *task) {
    if (task->has_thread)
        pthread_join(task->thread, NULL);
    task->has_thread = false;
}
