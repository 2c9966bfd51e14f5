#include "agent/stacks/work.h"

#include "agent/core/lock.h"
#include "agent/store/stack_table.h"

__thread struct ht_thread_work ht_own_work __attribute__((tls_model("initial-exec")));

// Returns 0 if recording has been abandoned.
static HT_COLD uint32_t publish_tag(const struct ht_tags *tags, uint16_t id) {
    if (!ht_lock())
        return 0;
    struct ht_ledger_header *header = ht_ledger.header;
    uint32_t node = ht_node_intern(0, ht_marker_intern(tags->tags[id].marker));
    ht_store(header->tags[id].entries, ht_load(tags->entries[id]));
    // Release, with the acquires in node_of_tag and in recorder/ledger/tags.c: the node and the count are there.
    ht_release(header->tags[id].node, node);
    ht_store(header->tag_count, ht_max(header->tag_count, id + 1U));
    ht_unlock();
    return node;
}

static uint32_t node_of_tag(const struct ht_tags *tags, uint16_t id) {
    uint32_t node = ht_acquire(ht_ledger.header->tags[id].node);
    return node ? node : publish_tag(tags, id);
}

// The program counts entries in memory that the recorder cannot see.
static void publish_entries(const struct ht_tags *tags, uint16_t set) {
    for (; set; set = tags->sets[set].parent) {
        uint16_t id = tags->sets[set].tag;
        uint64_t entries = ht_load(tags->entries[id]);
        if (entries != ht_load(ht_ledger.header->tags[id].entries) && node_of_tag(tags, id))
            ht_store(ht_ledger.header->tags[id].entries, entries);
    }
}

union ht_work ht_work_read(struct ht_thread *thread, bool has_python) {
    const struct ht_tags *tags = ht_acquire(ht_tags); // With the exchange in ht_tags_require.
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    // Only tags need the thread's state, which takes a call to find.
    const void *state = NULL;
    if (has_python && layout)
        state = tags ? ht_python.thread_state() : thread;
    union ht_work work = ht_work_of(ht_own_work, tags, layout, state);
    ht_python_end_reading(thread);
    if (work.tags.word) {
        publish_entries(tags, work.tags.native);
        publish_entries(tags, work.tags.python);
    }
    return work;
}

uint32_t ht_work_node(union ht_work work, uint32_t origin) {
    uint32_t node = work.submitter ? work.submitter : origin;
    if (!work.tags.word)
        return node;
    const struct ht_tags *tags = ht_load(ht_tags);
    struct ht_tag_list list = ht_tags_in_sets(tags, work.tags);
    for (size_t i = 0; i < list.count; i++) {
        uint32_t alone = node_of_tag(tags, list.ids[i]);
        node = alone ? ht_node_child(node, (uint32_t)(ht_node_key(alone) >> 32)) : node;
    }
    return node;
}
