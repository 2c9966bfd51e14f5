// Measures: exact, private counts of the blocks that are allocated between a begin and an end. They share only the
// table of stacks with a recording, and work under one lock of their own.
#pragma once

#include "agent/core/word_table.h"
#include "base/tally.h"
#include "ledger/pools.h"

// What decides which measures a block belongs to.
struct ht_measure_tag {
    uint64_t thread;     // Its serial.
    uint32_t generation; // How many measures had begun; 0 if none was running.
    uint32_t node;
    uint32_t native_node; // With native frames among Python's, if any measure wants those.
};

// As in a row of the ledger, its share of the peak is `saved` if `epoch` is the measure's peak, and otherwise `live`.
struct ht_measured_stack {
    uint64_t key; // The node plus 1.
    int64_t epoch;
    struct ht_tally live, saved, total;
};

struct heaptide_measure {
    int32_t pid;
    uint32_t generation;
    uint64_t thread;       // 0 for all.
    uint32_t ignored_file; // Text, or 0.
    bool has_native_frames, is_running, is_incomplete;
    struct ht_tally live, peak, total;
    struct ht_word_table stacks;
    int64_t pool_bytes[HT_MOST_POOLS]; // What each unseen pool had resident at the start.
    struct heaptide_measure *next;
};

void ht_measures_start(void);

// Beginning and ending need the session's lock, and then ht_session_apply. Both return false if recording has been
// abandoned.
bool ht_measure_begin(struct heaptide_measure *measure);
bool ht_measure_end(struct heaptide_measure *measure);

// For a measure that has begun, once the hooks have found the pools.
void ht_measure_note_pools(struct heaptide_measure *measure);

// As heaptide_measure_blocks.
struct heaptide_extent;
size_t ht_measure_list_blocks(const struct heaptide_measure *measure, struct heaptide_extent *list, size_t capacity);

// The rest is for threads inside the gate.

// Counts a new block under the caller's stack. With an `address`, it is also remembered for ht_measures_take.
struct ht_measure_tag ht_measures_add(uintptr_t address, size_t size, const void *hook_frame);

// Forgets a block, without counting that. The generation is 0 if it was not remembered.
struct ht_measure_tag ht_measures_take(uintptr_t address, size_t *size);

void ht_measures_remember(uintptr_t address, size_t size, struct ht_measure_tag tag);

// Changes what is live.
void ht_measures_change(struct ht_measure_tag tag, struct ht_tally change);
