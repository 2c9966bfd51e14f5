// What the calling thread is working for: its tags, and the stack that submitted its job or started its greenlet.
#pragma once

#include "agent/stacks/python.h"
#include "agent/stacks/tags.h"

extern HT_HIDDEN __thread struct ht_thread_work ht_own_work __attribute__((tls_model("initial-exec")));

union ht_work ht_work_read(struct ht_thread *thread, bool has_python);

// From inside the gate. A program with no tags and no submitters pays one load.
HT_INLINE union ht_work ht_work_now(struct ht_thread *thread, bool has_python) {
    return ht_unlikely(ht_load(ht_python.has_work)) ? ht_work_read(thread, has_python) : (union ht_work){0};
}

// The node that a stack of this work hangs from. `origin` stands for a submitter that it lacks.
uint32_t ht_work_node(union ht_work work, uint32_t origin);
