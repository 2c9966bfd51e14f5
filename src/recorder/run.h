// Starts a command with the agent in it, and records it and its descendants until it ends.
#pragma once

#include "base/error.h"
#include "capture/capture.h"
#include "ledger/handshake.h"

struct ht_run_options {
    char *const *command; // Ended by NULL. The first word is looked up in PATH.
    const char *output;   // NULL for NAME-PID.heaptide.
    const char *name;     // The NAME.
    bool overwrite;

    enum ht_level level;
    enum ht_native_frames native_frames;
    uint64_t sample_bytes, track_above_bytes;
    uint64_t seed;  // 0 for a random one.
    uint64_t depth; // 1 to HT_MAX_DEPTH.

    bool follow_children, wait_for_daemons, store_source;
    int64_t interval_ns; // 0 lets the recorder choose, and thin the timeline at the end.
    uint64_t max_capture_bytes;
    uint64_t max_ledger_bytes; // HT_LEDGER_MIN_BYTES to HT_LEDGER_MAX_BYTES.
};

// As in env(1).
enum { HT_EXIT_RUN_FAILED = 125, HT_EXIT_CANNOT_EXECUTE = 126, HT_EXIT_NOT_FOUND = 127 };

struct ht_run_result {
    struct ht_capture capture;
    char *path;
    bool saved;
    struct ht_error save_error; // Why not.
    int wait_status;
};

// Returns 0 once the command has run; the caller then owns `result`. Otherwise nothing has run and no file has changed,
// and it returns the status to exit with.
int ht_run(const struct ht_run_options *options, struct ht_run_result *result, struct ht_error *error);

// Ends this process as the command ended: with the same status, or by the same signal.
__attribute__((noreturn)) void ht_exit_like(int wait_status);
