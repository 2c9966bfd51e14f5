#include "recorder/ledger/rows.h"

#include "ledger/row_counts.h"

// What one row of the ledger has contributed to a row of the capture. A remote row contributes to its owner's.
struct ht_row_state {
    uint32_t row;   // 0 until it has been seen.
    uint32_t owner; // In the ledger, if this is a remote row.
    bool has_changed_since_peak, is_pool;
    int64_t epoch;
    struct ht_tally live, saved, total, temporary, peak;
};

void ht_ledger_rows_deinit(struct ht_ledger_rows *rows) {
    ht_ledger_stacks_deinit(&rows->stacks);
    ht_start_deinit(&rows->start);
    ht_vector_free(&rows->group_states);
    ht_vector_free(&rows->states);
    ht_vector_free(&rows->pools);
    ht_vector_free(&rows->last_dirty);
    ht_vector_free(&rows->changed_since_peak);
    ht_vector_free(&rows->members);
}

void ht_ledger_rows_renumber(struct ht_ledger_rows *rows, const struct ht_renumbering *renumbering) {
    ht_ledger_stacks_renumber(&rows->stacks, renumbering);
    ht_renumber(renumbering, HT_TABLE_IMAGES, &rows->image);
    ht_vector_each (row, &rows->members)
        ht_renumber(renumbering, HT_TABLE_ROWS, row);
    ht_vector_each (state, &rows->states)
        ht_renumber(renumbering, HT_TABLE_ROWS, &state->row);
}

static const struct ht_ledger_row *ledger_row(const struct ht_ledger_rows *rows, uint64_t id) {
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    uint64_t offset = id * sizeof(struct ht_ledger_row);
    bool is_inside = id <= UINT32_MAX && id % HT_IDS_PER_GROUP < HT_ROWS_PER_GROUP &&
                     offset >= memory->records_offset &&
                     ht_round_up(offset + 1, HT_ROW_GROUP_BYTES) <= memory->used_bytes;
    return is_inside ? (const struct ht_ledger_row *)memory->header + id : NULL;
}

// Moves the other states.
static struct ht_row_state *state_of(struct ht_ledger_rows *rows, uint32_t id) {
    HT_ASSERT(ledger_row(rows, id));
    size_t group = id / HT_IDS_PER_GROUP - rows->stacks.memory->records_offset / HT_ROW_GROUP_BYTES;
    if (group >= rows->group_states.count)
        ht_vector_resize(&rows->group_states, group + 1);
    uint32_t *first = &rows->group_states.items[group];
    if (!*first) {
        *first = (uint32_t)rows->states.count + 1;
        ht_vector_resize(&rows->states, rows->states.count + HT_ROWS_PER_GROUP);
    }
    return &rows->states.items[*first - 1 + id % HT_IDS_PER_GROUP];
}

static uint32_t recognise_own(struct ht_ledger_rows *rows, uint32_t id) {
    const struct ht_ledger_row *found = ledger_row(rows, id);
    // Acquire, with the release of the key in the agent's rows.c: the row's stack and slot are whole.
    union ht_row_key key = {.word = found ? ht_acquire(found->key.word) : 0};
    if (!key.slot || key.slot >= HT_LEDGER_SLOTS || key.allocator >= HT_ALLOCATOR_COUNT)
        return 0;
    // A row is newer than its stack, but may be in a group that is older than our view of the ledger.
    if ((uint64_t)key.node * HT_LEDGER_WORD >= rows->stacks.memory->used_bytes)
        return 0;
    struct ht_row_state *state = state_of(rows, id);
    if (!state->row) {
        struct ht_row row = {.image = rows->image, .allocator = key.allocator, .size_class = key.size_class};
        row.thread = ht_ledger_stacks_thread(&rows->stacks, key.slot);
        row.node = ht_row_is_balancing(&row) ? ht_interner_marker_stack(rows->stacks.interner, "[not sampled]")
                                             : ht_ledger_stacks_node(&rows->stacks, key.node);
        row.node = ht_start_node(&rows->start, rows->stacks.interner, row.node);
        state->row = (uint32_t)ht_vector_push(&rows->pending->capture->rows, row);
        ht_vector_push(&rows->members, state->row);
    }
    return state->row;
}

uint32_t ht_ledger_rows_find(struct ht_ledger_rows *rows, uint32_t id) {
    // Reading the key of a known row would take its cache line away from the program.
    uint32_t row = ledger_row(rows, id) ? state_of(rows, id)->row : 0;
    return row ? row : recognise_own(rows, id);
}

static void recognise(struct ht_ledger_rows *rows, uint32_t id) {
    // Acquire, with the release of the key in the agent's rows.c: a remote row's owner has its key.
    union ht_row_key key = {.word = ht_acquire(ledger_row(rows, id)->key.word)};
    bool is_remote = key.slot == HT_SLOT_REMOTE;
    uint32_t row = recognise_own(rows, is_remote ? key.node : id);
    if (row && is_remote)
        *state_of(rows, id) = (struct ht_row_state){.row = row, .owner = key.node};
}

static void change_state(struct ht_ledger_rows *rows, struct ht_row_state *state, struct ht_tally live,
                         struct ht_tally total) {
    struct ht_change *change = ht_pending_change(rows->pending, state->row);
    change->live = ht_tally_plus(change->live, ht_tally_minus(live, state->live));
    change->total = ht_tally_plus(change->total, ht_tally_minus(total, state->total));
    rows->live_bytes = ht_plus(rows->live_bytes, ht_minus(live.bytes, state->live.bytes));
    if (!state->has_changed_since_peak)
        ht_vector_push(&rows->changed_since_peak, (uint32_t)(state - rows->states.items));
    state->has_changed_since_peak = true;
    state->live = live;
    state->total = total;
}

static void read_counts(struct ht_ledger_rows *rows, uint32_t id) {
    const struct ht_ledger_row *found = ledger_row(rows, id);
    if (!found)
        return;
    struct ht_row_state *state = state_of(rows, id);
    struct ht_ledger_row now = ht_row_read(found);
    struct ht_tally temporary = ht_tally_acquire(ht_row_temporary(rows->stacks.memory->header, id));
    if (!ht_tally_equals(temporary, state->temporary))
        ht_pending_step(rows->pending, HT_SERIES_TEMPORARY, state->row, ht_tally_minus(temporary, state->temporary));
    state->temporary = temporary;
    if (ht_tally_equals(now.live, state->live) && ht_tally_equals(now.total, state->total) &&
        now.epoch == state->epoch && ht_tally_equals(now.saved, state->saved))
        return;
    state->epoch = now.epoch;
    state->saved = now.saved;
    change_state(rows, state, now.live, now.total);
}

static void read_group(struct ht_ledger_rows *rows, uint32_t group) {
    for (uint32_t id = group * HT_IDS_PER_GROUP; ledger_row(rows, id); id++) {
        if (!state_of(rows, id)->row)
            recognise(rows, id);
        const struct ht_row_state *state = state_of(rows, id);
        uint32_t owner = state->owner;
        if (state->row)
            read_counts(rows, id);
        // After its remote row, so that no free is seen without its allocation.
        if (owner)
            read_counts(rows, owner);
    }
}

static void read_groups(struct ht_ledger_rows *rows, bool is_final) {
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    uint8_t *dirty = memory->header->dirty;
    // A store to a row may have been overtaken by the agent's test of a byte that we were just clearing.
    ht_vector_each (group, &rows->last_dirty)
        if (!ht_load(dirty[*group]))
            read_group(rows, *group);
    rows->last_dirty.count = 0;
    uint32_t first = (uint32_t)(memory->records_offset / HT_ROW_GROUP_BYTES);
    for (uint32_t group = first, end = (uint32_t)(memory->used_bytes / HT_ROW_GROUP_BYTES); group < end; group++) {
        bool is_known = is_final && group - first < rows->group_states.count && rows->group_states.items[group - first];
        if (is_known || (ht_load(dirty[group]) && ht_exchange(dirty[group], 0)))
            ht_vector_push(&rows->last_dirty, group);
    }
    ht_vector_each (group, &rows->last_dirty)
        read_group(rows, *group);
}

static void derive_peaks(struct ht_ledger_rows *rows, bool peak_is_now) {
    struct ht_capture *capture = rows->pending->capture;
    struct ht_image *image = &capture->images.items[rows->image];
    ht_vector_each (index, &rows->changed_since_peak) {
        struct ht_row_state *state = &rows->states.items[*index];
        struct ht_tally peak = !peak_is_now && state->epoch == rows->epoch ? state->saved : state->live;
        struct ht_tally growth = ht_tally_minus(peak, state->peak);
        if (!ht_tally_is_zero(growth)) {
            state->peak = peak;
            capture->rows.items[state->row].peak = ht_tally_plus(capture->rows.items[state->row].peak, growth);
            image->peak_bytes = ht_plus(image->peak_bytes, growth.bytes);
            ht_pending_change(rows->pending, state->row);
            ht_writer_touch(rows->pending->writer, HT_TABLE_ROWS, state->row);
            ht_writer_touch(rows->pending->writer, HT_TABLE_IMAGES, rows->image);
        }
        state->has_changed_since_peak = !ht_tally_equals(peak, state->live);
    }
    ht_vector_keep(index, &rows->changed_since_peak, rows->states.items[*index].has_changed_since_peak);
}

static void take_peak_if_now(struct ht_ledger_rows *rows) {
    if (rows->pool_bytes && rows->live_bytes > rows->peak_bytes) {
        rows->peak_bytes = rows->live_bytes;
        rows->has_own_peak = true;
        derive_peaks(rows, true);
    }
}

static void follow_peak(struct ht_ledger_rows *rows) {
    // Acquire, with the agent's raising of peak_bytes in peak.h: the blocks of that peak are in their rows.
    int64_t epoch = ht_acquire(rows->stacks.memory->header->peak_bytes), bytes = ht_plus(epoch, rows->pool_bytes);
    if (epoch != rows->epoch) {
        rows->epoch = epoch;
        rows->has_own_peak = rows->pools.count && bytes < rows->peak_bytes;
        rows->peak_bytes = rows->has_own_peak ? rows->peak_bytes : bytes;
    }
    if (!rows->has_own_peak)
        derive_peaks(rows, false);
    take_peak_if_now(rows);
}

void ht_ledger_rows_read(struct ht_ledger_rows *rows, bool is_final) {
    read_groups(rows, is_final);
    ht_ledger_stacks_update_names(&rows->stacks, is_final);
    // A peak of the tree later in this tick must visit them, to leave them out.
    if (is_final)
        ht_vector_each (state, &rows->states)
            if (!ht_tally_is_zero(state->live))
                ht_pending_change(rows->pending, state->row);
    follow_peak(rows);
    // The program died between counting a block and raising the peak, or its threads had not flushed their counters.
    if (is_final && rows->live_bytes > rows->pending->capture->images.items[rows->image].peak_bytes) {
        rows->peak_bytes = ht_max(rows->peak_bytes, rows->live_bytes);
        derive_peaks(rows, true);
    }
}

// Returns its place in `pools`.
static size_t require_pool_state(struct ht_ledger_rows *rows, uint32_t node) {
    struct ht_capture *capture = rows->pending->capture;
    for (size_t i = 0; i < rows->pools.count; i++)
        if (capture->rows.items[rows->states.items[rows->pools.items[i]].row].node == node)
            return i;
    struct ht_row row = {.image = rows->image, .node = node, .allocator = HT_ALLOCATOR_MAPPING};
    row.thread = ht_ledger_stacks_thread(&rows->stacks, 1);
    struct ht_row_state state = {(uint32_t)ht_vector_push(&capture->rows, row), .is_pool = true};
    uint32_t index = (uint32_t)ht_vector_push(&rows->states, state);
    return ht_vector_push(&rows->pools, index);
}

// A pool is one block, and its row keeps its share of the peak as the agent's rows do.
static void set_pool(struct ht_ledger_rows *rows, struct ht_row_state *state, int64_t bytes) {
    struct ht_tally live = {bytes, bytes ? HT_ONE_BLOCK : 0}, growth = ht_tally_minus(live, state->live);
    if (!growth.bytes)
        return;
    if (state->epoch != rows->epoch)
        state->saved = state->live;
    state->epoch = rows->epoch;
    rows->pool_bytes += growth.bytes;
    change_state(rows, state, live, growth.bytes > 0 ? ht_tally_plus(state->total, growth) : state->total);
}

void ht_ledger_rows_set_pools(struct ht_ledger_rows *rows, const ht_pool_parts *parts) {
    ht_auto_free int64_t *bytes = ht_new(int64_t, rows->pools.count + parts->count);
    ht_vector_each (part, parts)
        bytes[require_pool_state(rows, part->node)] += part->bytes;
    for (size_t i = 0; i < rows->pools.count; i++)
        set_pool(rows, &rows->states.items[rows->pools.items[i]], bytes[i]);
    take_peak_if_now(rows);
}

static bool read_end_entries(struct ht_ledger_rows *rows) {
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    // Acquire, with the release of end_entries in the agent's rows.c: the entries and their count are whole.
    uint64_t offset = (uint64_t)ht_acquire(memory->header->end_entries) * HT_LEDGER_WORD;
    struct ht_ledger_end_entry entry;
    for (uint32_t left = ht_load(memory->header->end_entry_count), i = 0; i < left; i++) {
        if (!ht_ledger_copy(memory, offset + (uint64_t)i * sizeof entry, &entry, sizeof entry))
            break;
        struct ht_row *row = rows->pending->capture->rows.items;
        row += ledger_row(rows, entry.row) ? state_of(rows, (uint32_t)entry.row)->row : 0;
        if (row != rows->pending->capture->rows.items)
            row->end = ht_tally_plus(row->end, entry.live);
    }
    return offset;
}

void ht_ledger_rows_finish(struct ht_ledger_rows *rows, bool leaves) {
    struct ht_capture *capture = rows->pending->capture;
    bool is_marked = read_end_entries(rows);
    ht_vector_each (state, &rows->states) {
        if (!state->row)
            continue;
        struct ht_row *row = &capture->rows.items[state->row];
        if (!is_marked || state->is_pool)
            row->end = ht_tally_plus(row->end, state->live);
        if (!ht_tally_is_zero(row->end))
            ht_writer_touch(rows->pending->writer, HT_TABLE_ROWS, state->row);
        if (leaves)
            ht_pending_change(rows->pending, state->row)->live = ht_tally_minus((struct ht_tally){0}, row->live);
    }
    capture->images.items[rows->image].has_end = true;
    capture->images.items[rows->image].left_early = leaves;
    ht_writer_touch(rows->pending->writer, HT_TABLE_IMAGES, rows->image);
    if (leaves)
        rows->live_bytes = 0;
}
