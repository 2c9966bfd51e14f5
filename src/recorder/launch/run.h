// Starts a command with the agent in it, and records it and its descendants until it ends.
#pragma once

#include "recorder/session.h"
#include "recorder/viewer.h"

// As in env(1).
enum { HT_EXIT_RUN_FAILED = 125, HT_EXIT_CANNOT_EXECUTE = 126, HT_EXIT_NOT_FOUND = 127 };

struct ht_run_result {
    struct ht_capture capture;
    char *path;
    char *notice; // Tells the user of a path that is not the one asked for. Usually NULL.
    bool saved;
    struct ht_error save_error; // Why not.
    int wait_status;
};

// Saves the capture, and fills in the result's `path`, `notice`, `saved` and `save_error`.
void ht_save_result(struct ht_run_result *result, struct ht_session *session, struct ht_destination *output);

// `command` ends with NULL, and its first word is looked up in PATH. `companion` may be NULL.
// Returns 0 once the command has run; the caller then owns `result`. Otherwise nothing has run and no file has changed,
// and it returns the status to exit with.
int ht_run(char *const *command, const struct ht_record_options *options, const struct ht_viewer *viewer,
           struct ht_run_result *result, struct ht_error *error);

// Ends this process as the command ended: with the same status, or by the same signal.
__attribute__((noreturn)) void ht_exit_like(int wait_status);
