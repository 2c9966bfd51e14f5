#include "recorder/ledger/snapshots.h"

#include "capture/snapshots.h"

enum { MOST_SNAPSHOTS = 128 };

static void copy_string(struct ht_interner *interner, const struct ht_capture *records, uint32_t *id) {
    *id = *id ? ht_interner_string(interner, ht_capture_string(records, *id)) : 0;
}

static void shift(uint32_t *holder, uint32_t offset) {
    *holder += *holder ? offset : 0;
}

// Turns a row of the ledger into the capture's node.
static bool find_stack(struct ht_ledger_rows *rows, uint32_t *row) {
    union ht_row_key key;
    uint64_t offset = *row * sizeof(struct ht_ledger_row) + offsetof(struct ht_ledger_row, key);
    if (!ht_ledger_copy(rows->stacks.memory, offset, &key, sizeof key) || !key.slot || key.slot >= HT_LEDGER_SLOTS ||
        key.size_class >= HT_SIZE_CLASS_CORRECTION)
        return false;
    *row = ht_start_node(&rows->start, rows->stacks.interner, ht_ledger_stacks_node(&rows->stacks, key.node));
    return true;
}

void ht_add_snapshot(struct ht_interner *interner, struct ht_ledger_rows *rows, const struct ht_holder_tree *tree,
                     struct ht_snapshot when) {
    struct ht_capture *capture = interner->capture;
    const struct ht_capture *records = &tree->records;
    if (capture->snapshots.count > MOST_SNAPSHOTS) {
        ht_thin_snapshots(capture, 3 * MOST_SNAPSHOTS / 4);
        ht_writer_start_afresh(interner->writer);
    }
    struct ht_snapshot snapshot = records->snapshots.items[1];
    snapshot.image = when.image;
    snapshot.reason = when.reason;
    snapshot.time_ns = when.time_ns;
    snapshot.pause_ns = when.pause_ns;
    snapshot.unseen_bytes = ht_plus(snapshot.unseen_bytes, when.unseen_bytes);
    uint32_t id = (uint32_t)ht_vector_push(&capture->snapshots, snapshot),
             offset = (uint32_t)capture->holders.count - 1;
    for (size_t i = 1; i < records->holders.count; i++) {
        struct ht_holder holder = records->holders.items[i];
        holder.snapshot = id;
        shift(&holder.parent, offset);
        for (size_t sharer = 0; sharer < HT_MOST_SHARERS; sharer++)
            shift(&holder.sharers[sharer], offset);
        copy_string(interner, records, &holder.name);
        copy_string(interner, records, &holder.function);
        copy_string(interner, records, &holder.file);
        copy_string(interner, records, &holder.type);
        ht_vector_push(&capture->holders, holder);
    }
    for (size_t i = 1; i < records->holder_types.count; i++) {
        struct ht_holder_type type = records->holder_types.items[i];
        type.snapshot = id;
        shift(&type.holder, offset);
        copy_string(interner, records, &type.name);
        copy_string(interner, records, &type.dtype);
        copy_string(interner, records, &type.shape);
        ht_vector_push(&capture->holder_types, type);
    }
    for (size_t i = 1; rows && i < records->holder_stacks.count; i++) {
        struct ht_holder_stack stack = records->holder_stacks.items[i];
        shift(&stack.holder, offset);
        if (find_stack(rows, &stack.node))
            ht_vector_push(&capture->holder_stacks, stack);
    }
}
