#include "recorder/ledger/inherited.h"

#include "arch/arch.h"

// Keeps garbage in a ledger from overflowing the sums.
#define MOST_BYTES ((uint64_t)1 << 42)

static void add(struct ht_beside_heap *beside, struct ht_ledger_rows *parent, struct ht_ledger_inherited entry) {
    if (entry.kind >= HT_INHERITED_KIND_COUNT || entry.address >= HT_USER_ADDRESS_LIMIT ||
        entry.size - 1 >= MOST_BYTES || entry.weight >= MOST_BYTES)
        return;
    uint32_t node =
        ht_start_node(&parent->start, parent->stacks.interner, ht_ledger_stacks_node(&parent->stacks, entry.node));
    ht_vector_push(&beside->inherited[entry.kind],
                   (struct ht_owned_range){entry.address, entry.address + entry.size, entry.weight, node});
}

// What the parent had itself been born with, unless it has since put something else there.
static void add_grandparents(ht_owned_ranges *ranges, const ht_owned_ranges *parents) {
    ht_owned_ranges_sort(ranges);
    ht_auto_vector ht_owned_ranges older = {0};
    ht_vector_each (range, parents)
        if (older.count < HT_MOST_INHERITED && !ht_owned_ranges_overlap(ranges, range->start, range->end))
            ht_vector_push(&older, *range);
    ht_vector_each (range, &older)
        ht_vector_push(ranges, *range);
    if (older.count)
        ht_owned_ranges_sort(ranges);
}

static struct ht_ledger_reader *parent_of(const struct ht_ledger_reader *reader, const ht_ledger_readers *readers) {
    uint64_t id = ht_load(reader->map.memory.header->parent_ledger_id);
    ht_each_reader (other, readers)
        if (other != reader && other->ledger_id == id)
            return other;
    return NULL;
}

void ht_inherited_read(struct ht_ledger_reader *reader, const ht_ledger_readers *readers) {
    const struct ht_ledger_memory *memory = &reader->map.memory;
    struct ht_beside_heap *beside = &reader->beside_heap;
    if (!reader->is_forked || beside->has_read_inherited || ht_ledger_reader_has_gone(reader))
        return;
    // Acquire, with the release in ht_forked_blocks_adopt.
    uint64_t offset = (uint64_t)ht_acquire(memory->header->inherited) * HT_LEDGER_WORD;
    struct ht_ledger_reader *parent = offset ? parent_of(reader, readers) : NULL;
    beside->has_read_inherited = offset;
    if (!parent)
        return;
    ht_ledger_map_refresh(&reader->map);
    ht_ledger_map_refresh(&parent->map);
    struct ht_ledger_inherited entry;
    size_t count = ht_min(ht_load(memory->header->inherited_count), (uint32_t)HT_MOST_INHERITED);
    for (size_t i = 0; i < count && ht_ledger_copy(memory, offset + i * sizeof entry, &entry, sizeof entry); i++)
        add(beside, &parent->rows, entry);
    for (size_t kind = 0; kind < HT_INHERITED_KIND_COUNT; kind++)
        add_grandparents(&beside->inherited[kind], &parent->beside_heap.inherited[kind]);
}
