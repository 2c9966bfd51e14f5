// Has a borrowed thread load the agent, which need not be anywhere in the process's file system.
#pragma once

#include "recorder/attach/remote_call.h"
#include "recorder/attach/target.h"

// Fills in the runtime's `agent`.
bool ht_load_agent(const struct ht_target *target, struct ht_runtime *runtime, const struct ht_remote_call *visit,
                   struct ht_error *error);
