// For spreadsheets: every row of the summary's table, or memory and time at each tick.
#include "profile/series.h"
#include "report/encoding/fields.h"
#include "report/export/writers.h"
#include "report/json_parts.h"

void ht_write_csv(FILE *out, const struct ht_query *query) {
    HT_AUTO_ANSWER struct ht_answer answer;
    ht_answer_init(&answer, query);
    ht_auto_vector ht_groups groups = ht_groups_of(&answer.profile, &answer.stacks, query->by, SIZE_MAX);
    HT_AUTO_GROUP_ROWS struct ht_group_rows rows;
    ht_group_rows_init(&rows, query, &answer, groups.items, groups.count);
    if (ht_view_is_time(query->selection.view)) {
        rows.value_key = "nanoseconds";
        rows.error_key = "nanoseconds_error";
    }
    ht_fields_write_csv_keys(out, ht_group_row(&rows, rows.count));
    for (size_t i = 0; i < rows.count && !ferror_unlocked(out); i++)
        ht_fields_write_csv(out, ht_group_row(&rows, i));
}

// The timeline's columns that are summed from the rows.
static const struct column {
    const char *key;
    enum ht_view view;
} columns[] = {{"allocated_bytes", HT_VIEW_ALLOCATED},    {"temporary_bytes", HT_VIEW_TEMPORARY},
               {"resident_heap_bytes", HT_VIEW_RESIDENT}, {"cpu_s", HT_VIEW_CPU},
               {"native_s", HT_VIEW_NATIVE_CPU},          {"wall_s", HT_VIEW_WALL}};

struct timeline {
    ht_usage_series usages;
    bool has_heap;
    int64_t *partial_heap;            // NULL unless a thread or a tag is selected.
    int64_t *sums[HT_COUNT(columns)]; // NULL for what the capture lacks.
};

// A moment is shown by the last tick until then.
static void keep_moment(ht_usage_series *usages, int64_t at_ns) {
    struct ht_usage last = ht_usage_at(usages, at_ns);
    ht_vector_resize(usages, 1);
    usages->items[0] = last;
}

static struct timeline timeline_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    struct timeline timeline = {ht_usage_series_of(capture, selection), !ht_view_lack(capture, HT_VIEW_PEAK)};
    if (ht_selection_is_moment(selection))
        keep_moment(&timeline.usages, selection->at_ns);
    size_t count = timeline.usages.count;
    ht_auto_free int64_t *times_ns = ht_new(int64_t, count);
    for (size_t i = 0; i < count; i++)
        times_ns[i] = timeline.usages.items[i].time_ns;
    if (ht_selection_is_partial(selection))
        timeline.partial_heap = ht_row_series_of(capture, selection, HT_VIEW_MOMENT, times_ns, count);
    for (size_t i = 0; i < HT_COUNT(columns); i++)
        if (!ht_view_lack(capture, columns[i].view))
            timeline.sums[i] = ht_row_series_of(capture, selection, columns[i].view, times_ns, count);
    return timeline;
}

// A row series has room for one value past the last tick, which serves to make the keys.
static struct ht_fields fields_at(const struct timeline *timeline, size_t tick) {
    struct ht_usage usage = tick < timeline->usages.count ? timeline->usages.items[tick] : (struct ht_usage){0};
    enum ht_value_kind heap = timeline->has_heap ? HT_VALUE_INTEGER : HT_VALUE_UNKNOWN;
    struct ht_fields fields = {0};
    ht_field_number(&fields, "time_s", HT_VALUE_SECONDS, usage.time_ns);
    ht_field_number(&fields, "heap_bytes", heap,
                    timeline->partial_heap ? timeline->partial_heap[tick] : usage.heap_bytes);
    ht_field_number(&fields, "heap_high_bytes", timeline->partial_heap ? HT_VALUE_UNKNOWN : heap,
                    usage.heap_high_bytes);
    ht_field_number(&fields, "rss_bytes", HT_VALUE_INTEGER, usage.resident_bytes);
    ht_field_number(&fields, "rss_high_bytes", HT_VALUE_INTEGER, usage.resident_high_bytes);
    for (size_t i = 0; i < HT_COUNT(columns); i++)
        if (timeline->sums[i])
            ht_field_number(&fields, columns[i].key,
                            ht_view_is_time(columns[i].view) ? HT_VALUE_SECONDS : HT_VALUE_INTEGER,
                            timeline->sums[i][tick]);
    return fields;
}

void ht_write_timeline(FILE *out, const struct ht_query *query) {
    struct timeline timeline = timeline_of(query->capture, &query->selection);
    struct ht_fields fields = fields_at(&timeline, timeline.usages.count);
    ht_fields_write_csv_keys(out, &fields);
    for (size_t tick = 0; tick < timeline.usages.count; tick++) {
        fields = fields_at(&timeline, tick);
        ht_fields_write_csv(out, &fields);
    }
    ht_vector_free(&timeline.usages);
    free(timeline.partial_heap);
    for (size_t i = 0; i < HT_COUNT(columns); i++)
        free(timeline.sums[i]);
}
