// Copies the sources' tables, with the ids that their shapes declare translated.
#include "base/hash.h"
#include "profile/merge/merger.h"

struct search {
    const struct ht_capture *merged;
    enum ht_table table;
    const void *wanted;
};

static bool is_wanted(const void *context, uint32_t id) {
    const struct search *search = context;
    if (search->table == HT_TABLE_STRINGS)
        return strcmp(ht_capture_string(search->merged, id), search->wanted) == 0;
    return memcmp(ht_table_record(search->merged, search->table, id), search->wanted,
                  ht_tables[search->table].record_size) == 0;
}

static uint32_t *place_of(struct ht_merger *merger, enum ht_table table, const void *wanted, size_t length) {
    return ht_map_insert_by_hash(&merger->known[table], ht_hash_bytes(wanted, length), is_wanted,
                                 &(struct search){merger->merged, table, wanted});
}

uint32_t ht_merge_string(struct ht_merger *merger, const char *text) {
    if (!*text)
        return 0;
    uint32_t *id = place_of(merger, HT_TABLE_STRINGS, text, strlen(text));
    if (!*id)
        *id = ht_capture_add_string(merger->merged, text, strlen(text));
    return *id;
}

static uint32_t copy_record(struct ht_merger *merger, const struct ht_merge_source *source, enum ht_table table,
                            size_t source_id) {
    const struct ht_table_shape *shape = &ht_tables[table];
    struct ht_any_vector *records = ht_table_records(merger->merged, table);
    uint32_t id = (uint32_t)records->count;
    ht_any_vector_resize(records, records->count + 1, shape->record_size);
    char *record = ht_table_record(merger->merged, table, id);
    memcpy(record, ht_table_record(&source->capture, table, source_id), shape->record_size);
    for (const struct ht_field *field = shape->fields; field->size; field++) {
        uint32_t *link = (uint32_t *)(record + field->offset);
        if (field->check == HT_CHECK_ID)
            *link = source->ids[field->bound][*link];
    }
    if (table >= HT_COUNT(merger->known))
        return id;
    uint32_t *equal = place_of(merger, table, record, shape->record_size);
    if (*equal)
        records->count--;
    return *equal ? *equal : (*equal = id);
}

static void copy_table(struct ht_merger *merger, struct ht_merge_source *source, enum ht_table table) {
    size_t count = ht_table_records(&source->capture, table)->count;
    uint32_t *ids = source->ids[table] = ht_new(uint32_t, count);
    for (uint32_t id = 1; id < count; id++)
        ids[id] = table == HT_TABLE_STRINGS ? ht_merge_string(merger, ht_capture_string(&source->capture, id))
                                            : copy_record(merger, source, table, id);
}

static int by_reading_time(const void *a, const void *b) {
    const struct ht_reading *first = a, *second = b;
    int order = ht_order(first->usage.time_ns, second->usage.time_ns);
    return order ? order : ht_order(first->image, second->image);
}

static int by_step_time(const void *a, const void *b) {
    const struct ht_step *first = a, *second = b;
    int order = ht_order(first->time_ns, second->time_ns);
    return order ? order : ht_order(ht_pair(first->series, first->row), ht_pair(second->series, second->row));
}

static int by_rss_scan_time(const void *a, const void *b) {
    const struct ht_rss_scan *first = a, *second = b;
    int order = ht_order(first->time_ns, second->time_ns);
    return order ? order : ht_order(first->image, second->image);
}

static void sort_table(struct ht_capture *merged, enum ht_table table, int compare(const void *, const void *)) {
    qsort(ht_table_record(merged, table, 1), ht_table_records(merged, table)->count - 1, ht_tables[table].record_size,
          compare);
}

void ht_merge_records(struct ht_merger *merger) {
    ht_vector_each (source, &merger->sources)
        for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
            if (table != HT_TABLE_RUNS && table != HT_TABLE_WARNINGS && table != HT_TABLE_TICKS)
                copy_table(merger, source, table);
    sort_table(merger->merged, HT_TABLE_READINGS, by_reading_time);
    sort_table(merger->merged, HT_TABLE_STEPS, by_step_time);
    sort_table(merger->merged, HT_TABLE_RSS_SCANS, by_rss_scan_time);
}
