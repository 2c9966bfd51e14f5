// Stores each text, frame and stack once in the ledger. A stack is a node: a frame under the node of its caller.
//
// A new stack is stored outermost frame first, so most nodes directly follow their parents. Those are found by looking
// there, and only the others are in the index.
#pragma once

#include "agent/core/index.h"
#include "agent/store/ledger_file.h"
#include "base/hash.h"

// Frames, and stacks of one frame, that exist from the start.
struct ht_markers {
    uint32_t full, truncated, thread_start, unknown_code;
    uint32_t full_node, unsampled_node, off_node;
};

extern HT_HIDDEN struct ht_markers ht_markers;
extern HT_HIDDEN struct ht_index ht_node_index;

bool ht_stack_table_start(void);

// Interning needs the lock. When the ledger is full a text is 0, and a frame is ht_markers.full.
uint32_t ht_text_intern(const void *bytes, size_t length);
uint32_t ht_frame_intern(struct ht_ledger_frame frame);
uint32_t ht_marker_intern(const char *words);

HT_INLINE uint64_t ht_node_key(uint32_t id) {
    return ht_acquire(*(const uint64_t *)ht_ledger_record(id)); // With the release in find_or_add_node.
}

HT_INLINE uint32_t ht_node_parent(uint32_t id) {
    return (uint32_t)ht_node_key(id);
}

HT_INLINE const struct ht_ledger_frame *ht_node_frame(uint32_t id) {
    return ht_ledger_record((uint32_t)(ht_node_key(id) >> 32));
}

HT_INLINE bool ht_node_matches(uint32_t id, const void *key) {
    return ht_node_key(id) == *(const uint64_t *)key;
}

// Returns 0 if there is none. Without the lock it may miss one.
HT_INLINE uint32_t ht_node_find(uint32_t parent, uint32_t frame) {
    uint64_t key = ht_pair(frame, parent);
    if (parent && ht_node_key(parent + 1) == key)
        return parent + 1;
    return ht_index_find(&ht_node_index, ht_hash_word(key), ht_node_matches, &key);
}

// Needs the lock. The node for `frame` called from `parent`, which is 0 at the root. When the ledger is full it is the
// [ledger full] node under the deepest known caller, and everything called from that node is that node.
uint32_t ht_node_intern(uint32_t parent, uint32_t frame);

// As ht_node_intern, for a caller without the lock.
uint32_t ht_node_child(uint32_t parent, uint32_t frame);

// Needs the lock. The [ledger full] node under `caller`, or 0.
uint32_t ht_node_full_under(uint32_t caller, enum ht_room kind);

// Whether any number is a node's id. Needs the lock.
bool ht_node_exists(uint32_t id);
