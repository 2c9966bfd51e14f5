// Tells a child which Python line started it, so that the recorder can hang the child's stacks from that line.
//
// A forked child finds that in memory, and a new program in its environment (see inheritance.h). A worker of
// multiprocessing's fork server gets it from the process that asked for the worker (see hooks/forkserver.c).
#pragma once

#include "ledger/handshake.h"

// The calling thread's Python stack, or zeros if it has none, or is not in a Python function of this name. `function`
// may be NULL for any. Safe in a child of vfork.
struct ht_starter ht_starter_here(const char *function);

// The thread's next fork is made for this starter, unless it is zeros.
void ht_starter_expect_fork(struct ht_starter starter);

// `hook_frame` is from HT_CALLER. The second is for parent and child, and returns what the first has found.
void ht_starter_before_fork(const void *hook_frame);
struct ht_starter ht_starter_after_fork(void);
