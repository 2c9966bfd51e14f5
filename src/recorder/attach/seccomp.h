// A seccomp filter may kill a process for a system call that it never makes itself, but that the agent does.
#pragma once

#include "base/error.h"
#include "ledger/attach.h"

// Fails, naming the call, unless the filters of a thread that we have stopped are known to bear all of the agent's.
bool ht_seccomp_check(int tid, const struct ht_agent_request *request, struct ht_error *error);
