// Snapshots of running processes: `heaptide objects PID`, and the first and last of `attach --objects`.
#pragma once

#include "ledger/snapshot.h"
#include "recorder/attach/target.h"
#include "recorder/session.h"

// Has the target clone itself for the session, which goes on meanwhile. The walk is still to come when this returns.
bool ht_ask_for_snapshot(struct ht_session *session, struct ht_target *target, enum ht_snapshot_cause cause,
                         struct ht_error *error);

// After the session has ended: has the target reap the clones that stayed its children, if any did.
void ht_ask_to_reap_clones(const struct ht_session *session, struct ht_target *target);

// Makes a capture with one snapshot of the process, and leaves it unhooked. On success the caller owns `result`.
// Otherwise no file has changed.
bool ht_snapshot_process(int pid, const struct ht_record_options *options, struct ht_run_result *result,
                         struct ht_error *error);
