#include "recorder/ledger/tags.h"

void ht_ledger_tags_read(ht_tag_entries *entries, struct ht_ledger_time *time) {
    struct ht_ledger_stacks *stacks = &time->rows->stacks;
    const struct ht_ledger_header *header = stacks->memory->header;
    size_t count = ht_min(ht_load(header->tag_count), (uint32_t)HT_MOST_TAGS);
    if (count > entries->count)
        ht_vector_resize(entries, count);
    for (size_t id = 0; id < count; id++) {
        uint32_t node = ht_acquire(header->tags[id].node); // With the release in the agent's stacks/work.c.
        uint64_t now = ht_load(header->tags[id].entries) % INT64_MAX + 1, before = entries->items[id];
        if (!node || now <= before)
            continue;
        node = ht_ledger_stacks_node(stacks, node);
        if (node && before)
            ht_pending_step(time->rows->pending, HT_SERIES_TAG_ENTRIES, ht_ledger_time_row(time, 0, node),
                            (struct ht_tally){(int64_t)(now - before)});
        entries->items[id] = node ? now : before;
    }
}
