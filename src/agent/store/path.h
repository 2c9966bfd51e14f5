// A stack as a list of frames, root first. Each entry has a hash of the stack so far and, once asked for, its node.
#pragma once

#include "agent/store/stack_table.h"

struct ht_path {
    uint32_t count;
    uint32_t unchanged; // This many entries still have the right node.
    uint32_t merged;    // This many are as they were when the path was last merged with another.
    uint32_t base;      // The node that the unchanged entries hang from.
    bool is_truncated;
    struct ht_path_entry {
        uint32_t frame; // 0 for one that is left out.
        uint32_t node;
        uint64_t hash;
    } *entries; // entries[-1] exists, and is zero.
};

// Makes room for `depth` entries. On failure it abandons recording.
void ht_path_init(struct ht_path *path, size_t depth);

// Stores an entry after the one whose hash is given, and returns its own.
HT_INLINE uint64_t ht_path_entry_set(struct ht_path_entry *entry, uint64_t hash, uint32_t frame) {
    hash = ht_hash_word(hash + frame);
    entry->frame = frame;
    return entry->hash = hash ^ hash >> 29;
}

HT_INLINE uint64_t ht_path_hash_at(const struct ht_path *path, size_t count) {
    return (path->entries + count)[-1].hash;
}

HT_INLINE uint64_t ht_path_hash(const struct ht_path *path) {
    return ht_path_hash_at(path, path->count) + path->is_truncated;
}

// The path now has `count` frames, of which the caller has stored all but the first `kept`.
HT_INLINE void ht_path_change(struct ht_path *path, size_t kept, size_t count, bool is_truncated) {
    path->unchanged = ht_min(path->unchanged, (uint32_t)kept);
    path->merged = ht_min(path->merged, (uint32_t)kept);
    path->count = (uint32_t)count;
    path->is_truncated = is_truncated;
}

// The node of the whole path, hanging from `base`.
uint32_t ht_path_node(struct ht_path *path, uint32_t base);
