// How a snapshot reaches the recorder. The recorder must treat every byte of it as possibly garbage.
//
// A process clones itself, and greets the recorder with HT_REQUEST_SNAPSHOT and a memfd:
//
//   | struct ht_snapshot_header | the ledger's records, at their own offsets | the graph (graph.h) |
//
// The clone keeps the connection, and waits. It walks the heap once it is told to, reports as it goes, and exits as
// soon as the recorder closes the connection. So the recorder decides which clones walk and how many at once.
#pragma once

#include <errno.h>
#include <string.h>

#include "base/compiler.h"

// A smaller heap is looked at only at the end.
#define HT_LEAST_HEIGHT_BYTES ((int64_t)(4 * HT_MIB))

enum ht_snapshot_cause { HT_CAUSE_HEIGHT, HT_CAUSE_END, HT_CAUSE_ASKED };

struct ht_snapshot_header {
    uint32_t cause;       // enum ht_snapshot_cause
    uint32_t stays_child; // The process has to reap this clone itself.
    int32_t clone_pid;    // As the process sees it.
    int32_t unused;
    uint64_t request_id; // Of the injected request that it answers, or 0.
    int64_t time_ns, pause_ns;
    int64_t heap_bytes, heap_blocks; // As far as the agent has counted them.
    int64_t earlier_bytes;           // Private memory that it has not counted: from before an attach or a fork.
    int64_t resident_bytes;
    uint64_t records_offset, records_end, graph_offset;
};

// The recorder's messages, of one byte. A clone that hears nothing for some seconds exits, since nobody is watching the
// memory that it holds.
enum ht_clone_order { HT_CLONE_WAIT, HT_CLONE_WALK };

enum ht_clone_state {
    HT_CLONE_WALKING, // With the number of objects so far.
    HT_CLONE_DONE,
    HT_CLONE_CRASHED, // With the signal.
    HT_CLONE_HUNG,
    HT_CLONE_FAILED, // With the errno.
};

struct ht_clone_report {
    uint64_t state; // enum ht_clone_state
    uint64_t value;
};

// Why no clone was made: an errno, or one of these.
enum { HT_REFUSED_SANDBOXED = 1000, HT_REFUSED_NO_ROOM, HT_REFUSED_FOR_NOW, HT_REFUSED_NAMESPACE };

static inline const char *ht_refusal_text(uint32_t refusal) {
    switch (refusal) {
    case HT_REFUSED_SANDBOXED:
        return "the process may be under a seccomp filter, which could kill it for making a clone";
    case HT_REFUSED_NO_ROOM:
        return "it would not have fitted in the memory that was left";
    case HT_REFUSED_FOR_NOW:
        return "Python was collecting garbage all the while";
    case HT_REFUSED_NAMESPACE:
        return "the process starts its children in another PID namespace, which a clone could end";
    case EAGAIN:
        return "the system refused a clone, for its limit on processes (ulimit -u, or the cgroup's pids.max)";
    case EPERM:
    case ENOSYS:
        return "the system refused a clone, as a seccomp filter does";
    case ENOMEM:
        return "the system refused the memory for a clone";
    case EFBIG:
        return "the limit on file size (ulimit -f) leaves no room for its graph";
    case ECONNREFUSED:
        return "the process could not reach heaptide's recorder";
    default:
        return strerror((int)(refusal % 4096));
    }
}

// In the ledger's header.
struct ht_ledger_snapshots {
    uint32_t refusal;        // The latest.
    uint32_t adopts_orphans; // The process is a subreaper.

    // These are the recorder's to write.
    uint32_t tree_adopts_orphans; // Some process of the tree is.
    int64_t ceiling_bytes;        // With more heap than this there is no room for a clone. 0 if that is not known.
    int64_t walk_ns;              // How long the last snapshot took to walk.
};
