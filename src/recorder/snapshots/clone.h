// The recorder's end of one snapshot: its clone, its file, and the analysis of its graph on another thread.
// See ledger/snapshot.h.
#pragma once

#include "base/background.h"
#include "holders/tree.h"
#include "ledger/snapshot.h"
#include "recorder/ledger/reader.h"

enum ht_clone_stage { HT_STAGE_WAITING, HT_STAGE_WALKING, HT_STAGE_ANALYSING, HT_STAGE_DONE, HT_STAGE_FAILED };

struct ht_clone {
    enum ht_clone_stage stage;
    struct ht_snapshot_header header; // Its figures are within bounds.
    int connection, file;
    int root;      // The process's root folder, for the names in its modules; or -1.
    int pid;       // Of the process.
    int clone_pid; // 0 if the recorder cannot tell.
    uint64_t ledger_id;
    uint32_t image;
    int64_t time_ns, walk_began_ns; // Since the run began.
    int64_t ready_ns;               // It does not walk before this.
    int64_t heard_ns, told_ns;      // The last messages from it and to it.
    int64_t pool_bytes;             // What the process had in pools that cannot be seen into.
    uint64_t objects;               // So far.
    bool has_failed_walk;           // It has crashed or hung.
    struct ht_error error;          // Once it has failed.

    struct ht_ledger_rows rows; // Only `stacks` and `start`, over the file's copy of the ledger.
    struct ht_ledger_memory ledger;
    size_t file_bytes; // Mapped at `ledger.header`.

    struct ht_background analysis;
    bool is_analysed; // Release, with the acquire in ht_clone_advance: `tree` and `error` are stored.
    struct ht_holder_tree *tree;
};

// Takes over the descriptors. Returns NULL if the file is no snapshot's.
struct ht_clone *ht_clone_create(int connection, int file);

// Ends the clone, if it is still there. Waits for an analysis that is under way.
void ht_clone_destroy(struct ht_clone *clone);

void ht_clone_start_walk(struct ht_clone *clone, int64_t now_ns);

// Takes in what the clone has reported, and starts or collects the analysis. Never waits.
void ht_clone_advance(struct ht_clone *clone, int64_t now_ns);

// For one that is waiting or walking. It ends the clone.
HT_PRINTF(2) void ht_clone_fail(struct ht_clone *clone, const char *format, ...);
