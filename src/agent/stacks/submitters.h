// Keeps the stack that submitted a piece of work until a thread takes that work up.
#pragma once

#include "agent/stacks/work.h"

// With the tables.
void ht_submitters_start(void);

// The calling thread's Python stack, and then the marker. The caller of this and the next two is inside the gate.
struct ht_submitter ht_submitter_here(struct ht_thread *thread, const char *marker);

// `item` is the object that stands for the work, and `queue` where it waits, or NULL.
void ht_submitter_leave(const void *item, const void *queue, struct ht_submitter submitter);

// Zeros if none was left.
struct ht_submitter ht_submitter_take(const void *item, const void *queue);

// Hangs the calling thread's Python stacks from it, unless it is from before a fork. The caller need not be inside.
void ht_submitter_adopt(struct ht_submitter submitter);
