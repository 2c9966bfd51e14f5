// Finds where the other threads' stacks are, without stopping or signalling a thread.
//
// The kernel shows the stack pointer and the arguments of a thread that waits in a system call. They are those of the
// snapshot's moment if the thread's clock has not moved between a reading before the clone and one after it.
#pragma once

#include "agent/snapshot/plan.h"

// Before the clone is made. The first of the plan's threads has the caller's registers already.
void ht_note_threads(struct ht_clone_plan *plan);

// Afterwards: forgets the registers of threads that have run meanwhile.
void ht_check_threads(struct ht_clone_plan *plan);
