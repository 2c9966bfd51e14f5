// Checks by its stack whether a stopped thread may call malloc and dlopen.
//
// A thread may if it is in the program's own code, or waits in a system call, or is in a function of libc's that is
// known to hold nothing; and if it got there through neither the loader, nor the allocator, nor a signal, nor a
// callback from libc. Whatever is not known to be safe is not.
#pragma once

#include "recorder/attach/stop.h"
#include "recorder/attach/target.h"

struct ht_safety_check;

// NULL if the process has gone. It keeps the pointers, and lasts as long as the tracer.
struct ht_safety_check *ht_safety_check_create(const struct ht_target *target, const struct ht_runtime *runtime);

// NULL at a safe point. Otherwise where the thread is, in words such as "inside the loader".
const char *ht_safety_check_hazard(struct ht_safety_check *check, const struct ht_stop *stop);

bool ht_is_in_libc(const struct ht_runtime *runtime, uintptr_t address);
