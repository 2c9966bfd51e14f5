// The snapshots that are under way. It lets few clones walk at once, ends those that a later one has outdone or that
// memory has no room for, and adds the results to the capture. Nothing here waits. Times are since the run began.
#pragma once

#include "recorder/snapshots/clone.h"

// While any is under way, the queue must be advanced this often: it is how soon a lack of memory is noticed.
#define HT_SNAPSHOT_WATCH_NS (5 * HT_MILLISECOND)

struct ht_snapshot_queue {
    struct ht_interner *interner;
    const ht_ledger_readers *readers;
    const struct ht_processes *processes;
    int64_t origin_ns;

    HT_VECTOR(struct ht_clone *) clones; // In the order of their arrival.
    int64_t room_due_ns, ceilings_due_ns;
    bool tree_adopts_orphans;

    bool is_quiet; // Losses are the caller's to report, and make no warnings.
    size_t arrived_count, added_count, failed_walks;
    uint64_t last_request_id;  // That a snapshot has answered.
    bool has_child_clones;     // Some have stayed children of their process.
    struct ht_error last_loss; // Why the last snapshot was lost.
    HT_VECTOR(struct ht_snapshot_loss) losses;
};

void ht_snapshot_queue_deinit(struct ht_snapshot_queue *queue);

// Takes over the descriptors. The ledger of the process must have been admitted, if it has sent one.
void ht_snapshot_queue_admit(struct ht_snapshot_queue *queue, const struct ht_arrival *arrival, int64_t now_ns);

void ht_snapshot_queue_advance(struct ht_snapshot_queue *queue, int64_t now_ns);

// Ends the clones. Analyses that are under way go on.
void ht_snapshot_queue_cancel(struct ht_snapshot_queue *queue, const char *cause);

// Before each tick, if the processes take snapshots of their own: learns of their refusals, and tells them of the room.
void ht_snapshot_queue_visit_ledgers(struct ht_snapshot_queue *queue, int64_t now_ns);

// Warns that a snapshot was skipped.
void ht_snapshot_queue_note_loss(struct ht_snapshot_queue *queue, int pid, int64_t time_ns, const char *cause);
