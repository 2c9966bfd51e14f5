// Says why a process has no ledger, and what the user can do about that.
#pragma once

#include "exec/executable.h"

struct ht_unrecorded_context {
    const char *exec_cause; // Why the recording follows no new program, or NULL if it does.
    uint64_t socket_id;     // Of the recording's settings.
};

// For a process that is running. The text is a constant, or NULL if the process has gone.
const char *ht_unrecorded_cause(int pid, const struct ht_unrecorded_context *context, bool has_stray_parent);

// For a program that was started with the agent in its environment, from its file alone.
const char *ht_unrecorded_cause_of(enum ht_executable kind);

// Whether it is a task that a runtime made with clone for its own ends, as LeakSanitizer does, and no process of the
// user's.
bool ht_is_helper_task(int pid);
