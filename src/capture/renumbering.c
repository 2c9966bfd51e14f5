#include "capture/renumbering.h"

#include "base/map.h"
#include "capture/life_curves.h"
#include "capture/timeline.h"

void ht_renumbering_deinit(struct ht_renumbering *renumbering) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        free(renumbering->ids[table]);
}

static bool refers_to(const struct ht_field *field, enum ht_table table) {
    return field->check == HT_CHECK_ID && field->bound == table;
}

static uint32_t *link_in(const struct ht_capture *capture, enum ht_table table, size_t id,
                         const struct ht_field *field) {
    return (uint32_t *)((char *)ht_table_record(capture, table, id) + field->offset);
}

static void relink(struct ht_capture *capture, enum ht_table table, const uint32_t *ids) {
    for (enum ht_table from = 0; from < HT_TABLE_COUNT; from++)
        for (const struct ht_field *field = ht_tables[from].fields; field->size; field++)
            for (size_t id = 1; refers_to(field, table) && id < ht_table_records(capture, from)->count; id++)
                *link_in(capture, from, id, field) = ids[*link_in(capture, from, id, field)];
}

void ht_keep_records(struct ht_capture *capture, enum ht_table table, const bool *stays,
                     struct ht_renumbering *renumbering) {
    HT_ASSERT(!renumbering->ids[table] && table != HT_TABLE_STRINGS && table != HT_TABLE_ROWS);
    struct ht_any_vector *records = ht_table_records(capture, table);
    uint32_t *ids = renumbering->ids[table] = ht_new(uint32_t, records->count), kept = 1;
    for (size_t id = 1; id < records->count; id++) {
        if (!stays[id])
            continue;
        memmove(ht_table_record(capture, table, kept), ht_table_record(capture, table, id),
                ht_tables[table].record_size);
        ids[id] = kept++;
    }
    records->count = kept;
    relink(capture, table, ids);
}

static void mark_links(const struct ht_capture *capture, enum ht_table from, enum ht_table table, bool *is_referenced) {
    for (const struct ht_field *field = ht_tables[from].fields; field->size; field++) {
        // Backward, since a link within a table is to an earlier record.
        for (size_t id = ht_table_records(capture, from)->count - 1; refers_to(field, table) && id; id--)
            if (from != table || is_referenced[id])
                is_referenced[*link_in(capture, from, id, field)] = true;
    }
}

static void mark_referenced(const struct ht_capture *capture, enum ht_table table, bool *is_referenced) {
    for (enum ht_table from = 0; from < HT_TABLE_COUNT; from++)
        if (from != table)
            mark_links(capture, from, table, is_referenced);
    mark_links(capture, table, table, is_referenced);
}

void ht_drop_unreferenced(struct ht_capture *capture, enum ht_table table, size_t first,
                          struct ht_renumbering *renumbering) {
    ht_auto_free bool *stays = ht_new(bool, ht_table_records(capture, table)->count);
    memset(stays, true, first);
    mark_referenced(capture, table, stays);
    ht_keep_records(capture, table, stays, renumbering);
}

enum { ROW_KEY_BYTES = offsetof(struct ht_row, size_class) + sizeof(uint32_t) };

static void add_figures(struct ht_row *sum, const struct ht_row *row) {
    sum->peak = ht_tally_plus(sum->peak, row->peak);
    sum->tree_peak = ht_tally_plus(sum->tree_peak, row->tree_peak);
    sum->end = ht_tally_plus(sum->end, row->end);
    sum->live = ht_tally_plus(sum->live, row->live);
    sum->total = ht_tally_plus(sum->total, row->total);
}

void ht_sum_equal_rows(struct ht_capture *capture, size_t first, const bool *has_image,
                       struct ht_renumbering *renumbering) {
    HT_ASSERT(!renumbering->ids[HT_TABLE_ROWS]);
    struct ht_row *rows = capture->rows.items;
    uint32_t *ids = renumbering->ids[HT_TABLE_ROWS] = ht_new(uint32_t, capture->rows.count), kept = 1;
    ht_auto_map struct ht_map known = {0};
    for (size_t id = 1; id < capture->rows.count; id++) {
        uint32_t alone = 0, *equal = &alone;
        if (id >= first && (!has_image || has_image[rows[id].image]))
            equal = ht_map_insert_record(&known, rows + 1, sizeof *rows, &rows[id], ROW_KEY_BYTES);
        if (*equal)
            add_figures(&rows[*equal], &rows[id]);
        else
            rows[ *equal = kept++] = rows[id];
        ids[id] = *equal;
    }
    capture->rows.count = kept;
    relink(capture, HT_TABLE_ROWS, ids);
    ht_timeline_renumber(capture, ids);
    ht_sum_life_curves(capture, NULL);
}

void ht_drop_unreferenced_strings(struct ht_capture *capture, const ht_ids *held, struct ht_renumbering *renumbering) {
    size_t count = capture->strings.count;
    ht_auto_free bool *is_fixed = ht_new(bool, count), *stays = ht_new(bool, count);
    is_fixed[0] = stays[0] = true;
    if (held) {
        ht_vector_each (id, held)
            is_fixed[*id] = stays[*id] = true;
        mark_links(capture, HT_TABLE_SYMBOLS, HT_TABLE_STRINGS, is_fixed);
        mark_links(capture, HT_TABLE_FRAMES, HT_TABLE_STRINGS, is_fixed);
    }
    mark_referenced(capture, HT_TABLE_STRINGS, stays);

    // A place that no string takes is left empty, like string 0.
    ht_auto_vector ht_buffer old_text = capture->text;
    size_t *starts = ht_new(size_t, count);
    uint32_t *ids = renumbering->ids[HT_TABLE_STRINGS] = ht_new(uint32_t, count), next_free = 1, last = 0;
    capture->text = (ht_buffer){0};
    ht_vector_resize(&capture->text, 1);
    for (uint32_t id = 1; id < count; id++) {
        if (!stays[id])
            continue;
        while (!is_fixed[id] && is_fixed[next_free])
            next_free++;
        ids[id] = is_fixed[id] ? id : next_free++;
        last = ht_max(last, ids[id]);
        starts[ids[id]] = capture->text.count;
        const char *string = (const char *)old_text.items + capture->strings.items[id];
        ht_put_bytes(&capture->text, string, strlen(string) + 1);
    }
    free(capture->strings.items);
    capture->strings.items = starts;
    capture->strings.count = (size_t)last + 1;
    capture->strings.capacity = count;
    relink(capture, HT_TABLE_STRINGS, ids);
}
