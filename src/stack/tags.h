// A process's tags, as the agent keeps them and the recorder reads them from outside, and how a stack gets its tags and
// its submitter.
#pragma once

#include "base/tags.h"
#include "ledger/ledger.h"
#include "stack/python_frames.h"

enum { HT_MOST_TAG_SETS = 8192 };

// Entries are only added, and are whole before an index leads to them. Id 0 is none.
struct ht_tags {
    // The ContextVar of the Python package, or NULL. Its value is a tuple that starts with the bytes of a set's id.
    const void *variable;
    uint32_t variable_hash;

    uint32_t key_count, tag_count, set_count;
    uint32_t value_counts[HT_MOST_TAG_KEYS];
    uint16_t other_tags[HT_MOST_TAG_KEYS]; // The tag [other] of each key.
    uint16_t tag_index[2 * HT_MOST_TAGS], set_index[2 * HT_MOST_TAG_SETS];
    struct ht_tag_set {
        uint16_t parent, tag; // The parent has the set's other tags, and a lower id.
    } sets[HT_MOST_TAG_SETS];
    uint64_t entries[HT_MOST_TAGS]; // How often work has begun under each tag.
    struct ht_tag {
        uint8_t key, key_length;
        char marker[HT_TAG_MARKER_BYTES]; // [key=value]
    } tags[HT_MOST_TAGS];
};

// Sets of tags, from the C call and from Python's context.
union ht_tag_sets {
    struct {
        uint16_t native, python;
    };
    uint32_t word;
};

// The stack that handed a thread the work that it is doing: a job of an executor, or a greenlet.
struct ht_submitter {
    uint32_t node;          // 0 if there is none. It ends in a marker.
    union ht_tag_sets tags; // Those that the node has already.
    uint16_t tables;        // Which of the agent's tables have the node. A forked child has new ones.
    uint16_t depth;         // How many submitters lie under the node.
};

// What each thread keeps of its own.
struct ht_thread_work {
    struct ht_submitter submitter;
    uint16_t native_tags;
    const void *queue; // The one that its job came from.
};

// What a thread's own frames hang from: the submitter's node, and then a marker for each tag.
union ht_work {
    struct {
        uint32_t submitter;
        union ht_tag_sets tags;
    };
    uint64_t word;
};

// The set of tags in a contextvars.Context, which may be NULL.
uint16_t ht_tags_in_context(const struct ht_tags *tags, const struct ht_python_layout *layout, const void *context);

// `tags` may be NULL, and so is `state` for a thread without Python frames.
HT_INLINE union ht_work ht_work_of(struct ht_thread_work own, const struct ht_tags *tags,
                                   const struct ht_python_layout *layout, const void *state) {
    union ht_work work = {{state ? own.submitter.node : 0, {{own.native_tags}}}};
    if (tags && state)
        work.tags.python = ht_tags_in_context(tags, layout, ht_python_pointer(state, layout->thread_context));
    if (work.submitter && work.tags.word == own.submitter.tags.word)
        work.tags.word = 0;
    return work;
}

// The ids of the sets' tags, outermost first.
struct ht_tag_list {
    size_t count;
    uint16_t ids[2 * HT_MOST_TAG_KEYS];
};

struct ht_tag_list ht_tags_in_sets(const struct ht_tags *tags, union ht_tag_sets sets);
