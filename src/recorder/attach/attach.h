// Records a process that is already running: loads the agent into it through ptrace, and follows it like any other.
#pragma once

#include "recorder/session.h"

struct ht_attach_request {
    int pid;
    int64_t duration_ns;            // 0 for no limit.
    const struct ht_viewer *viewer; // May be NULL.
    // Optional. Called once the target is recording: with how long that took, and the longest that a thread was held.
    void (*on_start)(const struct ht_attach_request *request, int64_t took_ns, int64_t held_ns);
};

// Records until the time is up, the target ends, or this process gets SIGINT, SIGTERM or SIGHUP. Those signals are
// blocked for good, and other threads must block them too.
// A NULL `options->output.name` stands for the target's name.
// Returns true once recording has begun; the caller then owns `result`, whose `wait_status` is 0. Otherwise no file has
// changed, and `error` names the cause and the cure.
bool ht_attach(const struct ht_attach_request *request, const struct ht_record_options *options,
               struct ht_run_result *result, struct ht_error *error);
