#include "agent/objects/lost.h"

#include "agent/objects/native_heap.h"
#include "agent/objects/native_types.h"
#include "agent/store/ledger_file.h"

// A native block has no use for the marks of objects.
#define VISITED HT_MARK_QUEUED
#define INDIRECT HT_MARK_EXPLAINED

static HT_SCRATCH_ARRAY(uintptr_t) unreached, unread;
static struct ht_known_block source; // The block that is being read, or that a search has begun from.

static void list_if_unreached(struct ht_known_block block) {
    if (!ht_has_mark(ht_marks_at(block.start), HT_MARK_REACHED))
        ht_scratch_push(unreached) = block.start;
}

// Returns false at the end of the list.
static bool next_unreached(size_t *index, struct ht_known_block *block) {
    while (*index < unreached.count && ht_has_mark(ht_marks_at(unreached.items[*index]), HT_MARK_REACHED))
        ++*index;
    if (*index == unreached.count)
        return false;
    *block = ht_known_block_around(unreached.items[(*index)++]);
    return true;
}

// A bit for each page, by a hash of its number, that has an unreached block. Few words get past it.
enum { FILTER_BITS = 1 << 18 };
static uint8_t *page_filter;

HT_INLINE size_t filter_bit(uintptr_t address) {
    return address / HT_LEAST_PAGE_BYTES % FILTER_BITS;
}

// The walk has seen all the references of the common kinds, and their unused bytes have what was there before.
static bool may_have_overlooked_objects(const struct ht_type *type) {
    return type->kind == HT_KIND_TYPE || type->kind == HT_KIND_CODE || type->kind == HT_KIND_MODULE ||
           type->kind == HT_KIND_FUNCTION || type->kind == HT_KIND_FRAME || type->kind == HT_KIND_GENERATOR ||
           (type->kind == HT_KIND_OTHER && type->item_size);
}

static void hold_overlooked_word(const uintptr_t *address) {
    if (!(page_filter[filter_bit(*address) / 8] >> filter_bit(*address) % 8 & 1) || !ht_native_is_wanted(*address))
        return;
    const void *owner = ht_object_in_block(source);
    enum ht_kind kind = owner ? ht_type_of(owner)->kind : HT_KIND_OTHER;
    if (ht_native_leads_to_object(*address) && !(owner && may_have_overlooked_objects(ht_type_of(owner))))
        return;
    ht_native_hold(ht_bare_labels[kind == HT_KIND_OTHER ? HT_LABEL_UNKNOWN : HT_LABEL_INTERPRETER], *address);
}

static void hold_overlooked(struct ht_known_block block) {
    source = block;
    if (ht_has_mark(ht_marks_at(block.start), HT_MARK_REACHED))
        ht_each_word(block.start, block.start + block.size, hold_overlooked_word);
}

// Returns whether any block of the list had been reached.
static bool hold_overlooked_by_newly_reached(void) {
    size_t count = unreached.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (ht_has_mark(ht_marks_at(unreached.items[i]), HT_MARK_REACHED))
            hold_overlooked(ht_known_block_around(unreached.items[i]));
        else
            unreached.items[kept++] = unreached.items[i];
    }
    unreached.count = kept;
    return kept < count;
}

void ht_hold_overlooked(void) {
    ht_each_known_block(list_if_unreached);
    struct ht_known_block block;
    for (size_t i = 0; next_unreached(&i, &block);)
        if (ht_ledger_row(block.row)->key.allocator == HT_ALLOCATOR_MAPPING)
            ht_native_hold(ht_bare_labels[HT_LABEL_UNKNOWN], block.start);
    ht_native_follow();
    ht_native_hold_doubtful();
    if (!ht_interpreter.layout)
        return;
    page_filter = ht_scratch_take(FILTER_BITS / 8);
    for (size_t i = 0; next_unreached(&i, &block);) {
        for (uintptr_t page = block.start & -(uintptr_t)HT_LEAST_PAGE_BYTES; page <= block.start + block.size;
             page += HT_LEAST_PAGE_BYTES)
            page_filter[filter_bit(page) / 8] |= (uint8_t)(1 << filter_bit(page) % 8);
        const void *object = ht_object_in_block(block);
        if (object && ht_reference_count(object) == HT_IMMORTAL)
            ht_fold_hold(HT_GRAPH_HELD, object, (struct ht_reference){ht_bare_labels[HT_LABEL_INTERPRETER]});
    }
    ht_each_known_block(hold_overlooked);
    do {
        ht_native_follow();
        ht_native_hold_doubtful();
    } while (hold_overlooked_by_newly_reached());
}

// As valgrind does: a lost block is indirectly lost if another lost block leads to it. Of a cycle that nothing leads
// to, the first block is definitely lost.
static void mark_indirect(const uintptr_t *address) {
    struct ht_known_block block = ht_known_block_around(*address);
    if (!block.row || block.start == source.start)
        return;
    struct ht_marks marks = ht_marks_at(block.start);
    if (ht_has_mark(marks, HT_MARK_REACHED))
        return;
    ht_set_mark(marks, INDIRECT);
    if (!ht_has_mark(marks, VISITED))
        ht_scratch_push(unread) = block.start;
    ht_set_mark(marks, VISITED);
}

void ht_hold_lost(void) {
    struct ht_known_block block;
    for (size_t i = 0; next_unreached(&i, &block);)
        ht_fold_hold(HT_GRAPH_LOST, ht_object_in_block(block), (struct ht_reference){0});
    ht_native_follow();
    ht_native_hold_doubtful();

    for (size_t i = 0; next_unreached(&i, &source);) {
        if (ht_has_mark(ht_marks_at(source.start), VISITED))
            continue;
        ht_set_mark(ht_marks_at(source.start), VISITED);
        for (ht_scratch_push(unread) = source.start; unread.count;) {
            block = ht_known_block_around(unread.items[--unread.count]);
            ht_each_word(block.start, block.start + block.size, mark_indirect);
            ht_graph_note_progress();
        }
    }
    static const char words[] = "[indirectly lost]";
    const struct ht_native_group definite = {ht_graph_new_node()};
    const struct ht_native_group indirect = {ht_graph_new_node(),
                                             ht_graph_type(HT_GRAPH_NATIVE, ht_graph_text(words, strlen(words)), 0, 0)};
    ht_graph_add(definite.node, ht_unnamed_native_type(), 0, 0);
    ht_graph_add(indirect.node, indirect.owner_type, 0, 0);
    ht_graph_edge(HT_GRAPH_LOST, definite.node, 0);
    ht_graph_edge(definite.node, indirect.node, 0);
    for (size_t i = 0; next_unreached(&i, &block);)
        ht_native_add_block(ht_has_mark(ht_marks_at(block.start), INDIRECT) ? indirect : definite, block, true);
    ht_native_flush();
}
