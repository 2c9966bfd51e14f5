// Whether memory has room for a snapshot. A clone costs its page tables, its walk's own tables, and a copy of each page
// that the program writes or frees while the clone lives. The last cannot be foreseen, so the room is watched
// meanwhile.
#pragma once

#include "ledger/snapshot.h"

// What the machine and the cgroups of the process `pid` have left, less a reserve for what a program can take before a
// clone has been ended. It may be negative. If the process has gone, the recorder's own cgroups stand in.
int64_t ht_snapshot_room_bytes(int pid);

// What a walk and the analysis of its graph are expected to need.
int64_t ht_snapshot_need_bytes(const struct ht_snapshot_header *header);
