#include "report/group_rows.h"

#include "report/json_parts.h"
#include "report/wording.h"

void ht_group_rows_init(struct ht_group_rows *rows, const struct ht_query *query, const struct ht_answer *answer,
                        size_t most) {
    bool is_time = ht_view_is_time(query->selection.view);
    *rows = (struct ht_group_rows){query, &answer->stacks.places, .value_key = "bytes", .error_key = "bytes_error"};
    rows->groups = (is_time ? ht_groups_with_totals : ht_groups_of)(&answer->profile, &answer->stacks, query->by, most);
    rows->count = ht_min(most, rows->groups.count);
    if (is_time)
        rows->times = ht_group_times(rows->groups.items, rows->count, &query->selection, &answer->stacks, query->by);
}

void ht_group_rows_deinit(struct ht_group_rows *rows) {
    ht_fields_clear(&rows->fields);
    ht_vector_free(&rows->groups);
    free(rows->times);
}

static void add_time(struct ht_group_rows *rows, const struct ht_group *group, struct ht_group_time time) {
    struct ht_fields *fields = &rows->fields;
    bool has_waits = rows->query->selection.view == HT_VIEW_WALL;
    bool has_memory = !ht_view_lack(rows->query->capture, HT_VIEW_PEAK);
    ht_field_number(fields, "own_s", HT_VALUE_SECONDS, group->amount.tally.ns);
    ht_field_number(fields, "total_s", HT_VALUE_SECONDS, group->cumulative);
    ht_field_number(fields, "python_s", HT_VALUE_SECONDS, time.split.python_ns);
    ht_field_number(fields, "native_s", HT_VALUE_SECONDS, time.split.native_ns);
    ht_field_number(fields, "wait_s", has_waits ? HT_VALUE_SECONDS : HT_VALUE_UNKNOWN, time.split.wait_ns);
    ht_field_number(fields, "peak_bytes", has_memory ? HT_VALUE_INTEGER : HT_VALUE_UNKNOWN, time.peak_bytes);
}

const struct ht_fields *ht_group_row(struct ht_group_rows *rows, size_t index) {
    const struct ht_places *places = rows->places;
    enum ht_grouping by = rows->query->by;
    struct ht_group group = index < rows->count ? rows->groups.items[index] : (struct ht_group){0};
    struct ht_fields *fields = &rows->fields;
    ht_fields_clear(fields);
    ht_group_fields(fields, places, by, &group);
    ht_field_number(fields, rows->value_key, HT_VALUE_INTEGER, group.amount.tally.value);
    ht_field_number(fields, rows->error_key, HT_VALUE_INTEGER, ht_amount_error(group.amount));
    ht_field_number(fields, "count", HT_VALUE_INTEGER, ht_block_count(group.amount.tally));
    bool has_leaf = by < HT_BY_PACKAGE && group.main_place;
    ht_field_take(fields, "allocated_in",
                  has_leaf ? ht_place_label(places, ht_place_at(places, group.main_place)) : NULL);
    if (rows->times)
        add_time(rows, &group, index < rows->count ? rows->times[index] : (struct ht_group_time){0});
    return fields;
}
