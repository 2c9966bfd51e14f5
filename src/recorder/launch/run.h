// Starts a command with the agent in it, and records it and its descendants until it ends.
#pragma once

#include "recorder/session.h"

// As in env(1).
enum { HT_EXIT_RUN_FAILED = 125, HT_EXIT_CANNOT_EXECUTE = 126, HT_EXIT_NOT_FOUND = 127 };

// `command` ends with NULL, and its first word is looked up in PATH. `viewer` may be NULL.
// Returns 0 once the command has run; the caller then owns `result`. Otherwise nothing has run and no file has changed,
// and it returns the status to exit with.
int ht_run(char *const *command, const struct ht_record_options *options, const struct ht_viewer *viewer,
           struct ht_run_result *result, struct ht_error *error);

// Ends this process as the command ended: with the same status, or by the same signal.
__attribute__((noreturn)) void ht_exit_like(int wait_status);
