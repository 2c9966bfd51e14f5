#include "recorder/ledger/time.h"

#include "base/hash.h"
#include "capture/folding.h"

struct ht_time_state {
    uint32_t row; // 0 until it has been seen.
    enum ht_series series;
    int64_t ns, samples;
};

void ht_ledger_time_init(struct ht_ledger_time *time, struct ht_ledger_rows *rows, void *part, uint64_t part_bytes) {
    *time = (struct ht_ledger_time){
        .rows = rows,
        .memory = {part, ht_time_records_offset(part_bytes), ht_time_rows_offset(part_bytes)},
        .part_bytes = part_bytes,
        .stacks = {rows->stacks.interner, &time->memory, rows->stacks.pid},
    };
}

void ht_ledger_time_deinit(struct ht_ledger_time *time) {
    ht_ledger_stacks_deinit(&time->stacks);
    ht_vector_free(&time->states);
    ht_map_free(&time->named_threads);
    ht_map_free(&time->capture_rows);
}

void ht_ledger_time_renumber(struct ht_ledger_time *time, const struct ht_renumbering *renumbering) {
    const struct ht_capture *capture = time->stacks.interner->capture;
    ht_ledger_stacks_renumber(&time->stacks, renumbering);
    ht_vector_each (state, &time->states)
        ht_renumber(renumbering, HT_TABLE_ROWS, &state->row);
    ht_auto_vector ht_ids threads = ht_map_take_ids(&time->named_threads);
    ht_vector_each (id, &threads) {
        ht_renumber(renumbering, HT_TABLE_THREADS, id);
        *ht_map_insert(&time->named_threads, capture->threads.items[*id].name) = *id;
    }
    ht_auto_vector ht_ids rows = ht_map_take_ids(&time->capture_rows);
    ht_vector_each (id, &rows) {
        ht_renumber(renumbering, HT_TABLE_ROWS, id);
        const struct ht_row *row = &capture->rows.items[*id];
        *ht_map_insert(&time->capture_rows, ht_pair(row->thread, row->node)) = *id;
    }
}

uint32_t ht_ledger_time_thread(struct ht_ledger_time *time, const char *text) {
    uint32_t name = ht_interner_string(time->stacks.interner, text);
    uint32_t *thread = ht_map_insert(&time->named_threads, name);
    if (!*thread)
        *thread = (uint32_t)ht_vector_push(&time->stacks.interner->capture->threads, (struct ht_capture_thread){name});
    return *thread;
}

static uint32_t thread_named(struct ht_ledger_time *time, uint32_t text) {
    char name[HT_THREAD_NAME_BYTES + 1];
    return ht_ledger_time_thread(time,
                                 ht_ledger_copy_text(&time->memory, text, name, sizeof name) ? name : HT_OTHER_THREADS);
}

uint32_t ht_ledger_time_row(struct ht_ledger_time *time, uint32_t thread, uint32_t node) {
    node = ht_start_node(&time->rows->start, time->stacks.interner, node);
    uint32_t *row = ht_map_insert(&time->capture_rows, ht_pair(thread, node));
    if (!*row)
        *row = (uint32_t)ht_vector_push(&time->stacks.interner->capture->rows,
                                        (struct ht_row){.image = time->rows->image, .thread = thread, .node = node});
    return *row;
}

static uint32_t recognise(struct ht_ledger_time *time, struct ht_time_key key) {
    uint32_t thread = key.slot && key.slot < HT_LEDGER_SLOTS ? ht_ledger_stacks_thread(&time->rows->stacks, key.slot)
                                                             : thread_named(time, key.name);
    uint32_t node = ht_ledger_stacks_node(&time->stacks, key.node);
    uint32_t origin = ht_ledger_stacks_node(&time->rows->stacks, key.origin);
    return ht_ledger_time_row(time, thread, ht_interner_hang(time->stacks.interner, origin, node));
}

static int64_t read_row(struct ht_ledger_time *time, size_t index, bool is_final) {
    const char *start = (const char *)time->memory.header + ht_time_rows_offset(time->part_bytes);
    const struct ht_time_row *found = (const struct ht_time_row *)start + index;
    // Acquire, with the agent's addition: the row's key and its stack are whole.
    int64_t ns = ht_acquire(found->ns), samples = ht_load(found->samples);
    if (ns <= 0)
        return 0;
    if (index >= time->states.count)
        ht_vector_resize(&time->states, index + 1);
    struct ht_time_state *state = &time->states.items[index];
    if (!state->row) {
        struct ht_time_key key = found->key;
        // The origin may be newer than our view of the ledger, and then the row waits for the next tick.
        if (!is_final && (uint64_t)key.origin * HT_LEDGER_WORD >= time->rows->stacks.memory->used_bytes) {
            ht_store(((struct ht_time_header *)time->memory.header)->dirty[index / HT_TIME_ROWS_PER_GROUP], 1);
            return 0;
        }
        *state =
            (struct ht_time_state){recognise(time, key), key.is_python ? HT_SERIES_PYTHON_TIME : HT_SERIES_NATIVE_TIME};
    }
    if (ns <= state->ns)
        return 0;
    samples = ht_max(samples, state->samples);
    int64_t blocks = (int64_t)((uint64_t)(samples - state->samples) * HT_ONE_BLOCK);
    struct ht_tally change = {ns - state->ns, blocks};
    ht_pending_step(time->rows->pending, state->series, state->row, change);
    state->ns = ns;
    state->samples = samples;
    return change.ns;
}

int64_t ht_ledger_time_read(struct ht_ledger_time *time, bool is_final) {
    struct ht_time_header *header = (struct ht_time_header *)time->memory.header;
    if (!header)
        return 0;
    int64_t ns = 0;
    // Acquire, with the agent's raising of group_count in time/table.c: those groups are in use.
    size_t claimed = (size_t)ht_acquire(header->group_count) * HT_TIME_ROWS_PER_GROUP;
    size_t count = ht_min(claimed, ht_time_most_rows(time->part_bytes));
    for (size_t first = 0; first < count; first += HT_TIME_ROWS_PER_GROUP) {
        uint8_t *dirty = &header->dirty[first / HT_TIME_ROWS_PER_GROUP];
        if (is_final || (ht_load(*dirty) && ht_exchange(*dirty, 0)))
            for (size_t index = first; index < ht_min(first + HT_TIME_ROWS_PER_GROUP, count); index++)
                ns = ht_plus(ns, read_row(time, index, is_final));
    }
    return ns;
}

void ht_ledger_time_finish(struct ht_ledger_time *time, int64_t kernel_ns, int64_t *charged_ns) {
    if (*charged_ns < 0 || kernel_ns <= *charged_ns)
        return;
    uint32_t row = ht_ledger_time_row(time, thread_named(time, 0),
                                      ht_interner_marker_stack(time->stacks.interner, "[not sampled]"));
    ht_pending_step(time->rows->pending, HT_SERIES_NATIVE_TIME, row, (struct ht_tally){kernel_ns - *charged_ns});
    *charged_ns = kernel_ns;
}
