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
    struct ht_background aside = {0};
    aside.has_thread = worth_a_thread && pthread_create(&aside.thread, NULL, work, context) == 0;
    if (!aside.has_thread)
        work(context);
    return aside;
}

static inline void ht_background_finish(struct ht_background *aside) {
    if (aside->has_thread)
        pthread_join(aside->thread, NULL);
    aside->has_thread = false;
}
