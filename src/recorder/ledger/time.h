// Follows the CPU time in one ledger, and turns it into rows and steps of the capture. Any byte may be garbage.
#pragma once

#include "ledger/time.h"
#include "recorder/ledger/rows.h"

struct ht_ledger_time {
    struct ht_ledger_rows *rows;    // Of the same ledger.
    struct ht_ledger_memory memory; // Its `header` is a struct ht_time_header, or NULL if time is not sampled.
    uint64_t part_bytes;
    struct ht_ledger_stacks stacks;

    HT_VECTOR(struct ht_time_state) states; // For each row of the part.
    struct ht_map named_threads;            // From a name in the capture.
    struct ht_map capture_rows;             // From a thread and a node.
};

// `part` may be NULL, and stays the caller's. `time` must not move afterwards.
void ht_ledger_time_init(struct ht_ledger_time *time, struct ht_ledger_rows *rows, void *part, uint64_t part_bytes);
void ht_ledger_time_deinit(struct ht_ledger_time *time);

void ht_ledger_time_renumber(struct ht_ledger_time *time, const struct ht_renumbering *renumbering);

// Reads what has changed; the final reading reads everything. Returns the time that it found.
int64_t ht_ledger_time_read(struct ht_ledger_time *time, bool is_final);

// The capture's thread for all threads of this name that have no slot.
uint32_t ht_ledger_time_thread(struct ht_ledger_time *time, const char *text);

// The capture's row for the time of a thread at a node.
uint32_t ht_ledger_time_row(struct ht_ledger_time *time, uint32_t thread, uint32_t node);

// After the final reading: what the kernel has counted for the process beyond `*charged_ns` goes to [not sampled].
void ht_ledger_time_finish(struct ht_ledger_time *time, int64_t kernel_ns, int64_t *charged_ns);
