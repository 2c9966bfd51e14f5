// Takes one request to the target's agent: stops a thread at a safe point, has it load the agent if need be, and has it
// call the agent.
//
// A child process is the tracer, in a session of its own. So it finishes even if heaptide is killed or suspended, the
// recorder can go on ticking, and giving up on it lets go of the target in every state.
#pragma once

#include "ledger/attach.h"
#include "recorder/attach/target.h"

struct ht_injection {
    int tracer;
    int fd; // Readable once it is over.
    int start_errno;
};

void ht_injection_start(struct ht_injection *injection, struct ht_target *target,
                        const struct ht_agent_request *request);

// Waits for the tracer. `*held_ns` is the longest that a thread was kept from its own work.
bool ht_injection_finish(struct ht_injection *injection, int64_t *held_ns, struct ht_error *error);
