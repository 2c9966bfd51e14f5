// Records processes that are already running: loads the agent into each through ptrace, and follows it like any other.
#pragma once

#include "recorder/session.h"

struct ht_attach_start {
    int pid;                  // The first process that was entered.
    size_t process_count;     // All that were.
    int64_t took_ns, held_ns; // In all, and the longest that a thread was held.
};

struct ht_attach_request {
    int pid;
    ht_ids more_pids;
    int64_t duration_ns;            // 0 for no limit.
    const struct ht_viewer *viewer; // May be NULL.
    // Both are optional. on_start is called once the processes are recording, and then on_refusal for each that is not.
    void (*on_start)(const struct ht_attach_request *request, const struct ht_attach_start *start);
    void (*on_refusal)(int pid, const char *cause);
};

// Records the named processes, with their descendants if `options->follow_children`, until the time is up, they have
// all ended, or this process gets SIGINT, SIGTERM or SIGHUP. Those signals are blocked for good, and other threads must
// block them too. A process that refuses gets a warning in the capture.
// A NULL `options->output.name` stands for the name of the first process that is entered.
// Returns true once recording has begun; the caller then owns `result`, whose `wait_status` is 0. Otherwise no file has
// changed, and `error` names the cause and the cure.
bool ht_attach(const struct ht_attach_request *request, const struct ht_record_options *options,
               struct ht_run_result *result, struct ht_error *error);
