#include "recorder/ledger/pending.h"

void ht_pending_deinit(struct ht_pending *pending) {
    ht_vector_free(&pending->changes);
    ht_vector_free(&pending->steps);
    ht_vector_free(&pending->unsettled);
    ht_vector_free(&pending->rows);
}

struct ht_change *ht_pending_change(struct ht_pending *pending, uint32_t row) {
    if (row >= pending->rows.count)
        ht_vector_resize(&pending->rows, pending->capture->rows.count);
    struct ht_pending_row *state = &pending->rows.items[row];
    if (!state->change)
        state->change = (uint32_t)ht_vector_push(&pending->changes, (struct ht_change){.row = row}) + 1;
    if (!state->is_unsettled)
        ht_vector_push(&pending->unsettled, row);
    state->is_unsettled = true;
    return &pending->changes.items[state->change - 1];
}

struct ht_tally ht_pending_live(const struct ht_pending *pending, uint32_t row) {
    struct ht_tally live = pending->capture->rows.items[row].live;
    uint32_t change = row < pending->rows.count ? pending->rows.items[row].change : 0;
    return change ? ht_tally_plus(live, pending->changes.items[change - 1].live) : live;
}

// The timeline would sort them, which is slower where many rows have changed, as all do when an image goes.
static void order_changes(struct ht_pending *pending) {
    ht_changes ordered = {0};
    ht_vector_reserve(&ordered, pending->changes.count);
    ht_vector_each (row, &pending->rows)
        if (row->change)
            ht_vector_push(&ordered, pending->changes.items[row->change - 1]);
    ht_vector_free(&pending->changes);
    pending->changes = ordered;
}

void ht_pending_commit(struct ht_pending *pending, struct ht_usage usage) {
    if (pending->changes.count > pending->rows.count / 32)
        order_changes(pending);
    ht_timeline_add_tick(pending->capture, usage, &pending->changes);
    ht_vector_each (change, &pending->changes)
        pending->rows.items[change->row].change = 0;
    pending->changes.count = 0;
    ht_timeline_add_steps(pending->capture, pending->steps.items, pending->steps.count);
    pending->steps.count = 0;
}

void ht_pending_renumber(struct ht_pending *pending, const struct ht_renumbering *renumbering) {
    HT_ASSERT(!pending->changes.count && !pending->steps.count);
    pending->rows.count = 0;
    ht_vector_resize(&pending->rows, pending->capture->rows.count);
    size_t kept = 0;
    ht_vector_each (id, &pending->unsettled) {
        ht_renumber(renumbering, HT_TABLE_ROWS, id);
        struct ht_pending_row *state = &pending->rows.items[*id];
        if (!state->is_unsettled)
            pending->unsettled.items[kept++] = *id;
        state->is_unsettled = true;
    }
    pending->unsettled.count = kept;
}
