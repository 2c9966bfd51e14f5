#include "report/json_parts.h"

#include "profile/short_names.h"
#include "report/wording.h"

void ht_json_run(struct ht_json *json, const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    ht_json_string(json, "command", ht_capture_string(capture, run->command));
    ht_json_boolean(json, "complete", run->complete);
    ht_json_string(json, "level", ht_level_names[run->level]);
}

void ht_json_unit(struct ht_json *json, enum ht_view view) {
    ht_json_string(json, "unit", ht_view_is_time(view) ? "ns" : "bytes");
}

void ht_json_heading(struct ht_json *json, const struct ht_query *query, const struct ht_profile *profile) {
    ht_json_run(json, query->capture);
    ht_json_seconds(json, "duration_s", ht_capture_run(query->capture)->duration_ns);
    ht_json_string(json, "view", ht_view_names[query->selection.view]);
    ht_json_unit(json, query->selection.view);
    ht_json_amount(json, profile->total);
}

void ht_json_amount(struct ht_json *json, struct ht_amount amount) {
    ht_json_integer(json, "bytes", amount.tally.bytes);
    ht_json_integer(json, "bytes_error", ht_amount_error(amount));
    ht_json_integer(json, "count", ht_block_count(amount.tally));
}

static void add_place(struct ht_fields *fields, const struct ht_places *places, const struct ht_place *place) {
    const char *source = ht_capture_string(places->capture, place->source);
    // Only a native frame has an address to stand for its name.
    if (!place->function && place->kind == HT_FRAME_NATIVE)
        ht_field_take(fields, "function", ht_place_function(places, place));
    else
        ht_field_text(fields, "function", ht_places_name(places, place->function));
    ht_field_text(fields, "file", ht_place_path(places, place));
    ht_field_number(fields, "line", place->line ? HT_VALUE_INTEGER : HT_VALUE_UNKNOWN, place->line);
    ht_field_text(fields, "source", *source ? source : NULL);
}

void ht_json_place(struct ht_json *json, const struct ht_places *places, const struct ht_place *place) {
    struct ht_fields fields = {0};
    add_place(&fields, places, place);
    ht_fields_write_json(json, &fields);
    ht_fields_clear(&fields);
}

void ht_json_stack(struct ht_json *json, const struct ht_places *places, const ht_ids *ids) {
    ht_json_open(json, "stack", '[');
    ht_vector_each (id, ids) {
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, ht_place_at(places, *id));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

// As much of a place as is true of the whole group.
static struct ht_place place_of(const struct ht_places *places, enum ht_grouping by, const struct ht_group *group) {
    if (by >= HT_BY_PACKAGE)
        return *ht_place_at(places, group->main_place);
    struct ht_place place = *ht_place_at(places, group->member);
    if (by == HT_BY_FILE && *ht_place_path(places, &place))
        return (struct ht_place){.file = place.file, .module = place.module};
    if (by == HT_BY_FUNCTION)
        place.line = place.source = 0;
    return place;
}

static void add_group(struct ht_fields *fields, const struct ht_places *places, enum ht_grouping by,
                      const struct ht_group *group) {
    const struct ht_capture *capture = places->capture;
    const struct ht_process *process = &capture->processes.items[by == HT_BY_PROCESS ? group->member : 0];
    if (by == HT_BY_PACKAGE)
        ht_field_take(fields, "package", ht_place_package(places, ht_place_at(places, group->member)));
    else if (by == HT_BY_THREAD)
        ht_field_text(fields, "thread", ht_thread_name(capture, group->member));
    else if (by == HT_BY_PROCESS)
        ht_field_number(fields, "pid", process->folded_count ? HT_VALUE_UNKNOWN : HT_VALUE_INTEGER, process->pid);
    else if (by == HT_BY_ALLOCATOR)
        ht_field_text(fields, "allocator", ht_allocator_names[group->member]);
    else if ((by == HT_BY_TASK || by == HT_BY_TAG) && !group->member)
        ht_field_text(fields, ht_grouping_names[by], NULL);
    else if (by == HT_BY_TASK)
        ht_field_text(fields, "task", ht_places_name(places, ht_place_at(places, group->member)->function));
    else if (by == HT_BY_TAG)
        ht_field_take(fields, "tag", ht_group_name(places, by, group->member));
    if (by == HT_BY_PROCESS && process->folded_count)
        ht_field_take(fields, "folded", ht_group_name(places, by, group->member));
    else if (by == HT_BY_PROCESS && ht_capture_has_folds(capture))
        ht_field_text(fields, "folded", NULL);
    struct ht_place place = place_of(places, by, group);
    add_place(fields, places, &place);
}

void ht_json_group(struct ht_json *json, const struct ht_places *places, enum ht_grouping by,
                   const struct ht_group *group) {
    struct ht_fields fields = {0};
    add_group(&fields, places, by, group);
    ht_fields_write_json(json, &fields);
    ht_fields_clear(&fields);
}

void ht_json_notes(struct ht_json *json, const ht_notes *notes) {
    ht_json_open(json, "notes", '[');
    ht_vector_each (note, notes)
        ht_json_string(json, NULL, note->text);
    ht_json_close(json, ']');
}

void ht_json_remarks(struct ht_json *json, const struct ht_capture *capture, const ht_notes *notes) {
    ht_json_open(json, "warnings", '[');
    for (size_t id = 1; id < capture->warnings.count; id++)
        ht_json_string(json, NULL, ht_capture_string(capture, capture->warnings.items[id].text));
    ht_json_close(json, ']');
    ht_json_notes(json, notes);
}

void ht_json_processes(struct ht_json *json, const struct ht_capture *capture) {
    ht_auto_free int64_t *peaks = ht_process_peaks(capture);
    ht_json_open(json, "processes", '[');
    for (size_t id = 1; id < capture->processes.count; id++) {
        const struct ht_process *process = &capture->processes.items[id];
        ht_json_open(json, NULL, '{');
        ht_json_integer_if(json, "pid", !process->folded_count, process->pid);
        ht_json_integer_if(json, "parent", process->parent_pid, process->parent_pid);
        ht_json_string(json, "command", ht_capture_string(capture, process->command));
        ht_json_integer_if(json, "exit_status", process->ending == HT_ENDING_EXITED, process->code);
        ht_json_integer_if(json, "signal", process->ending == HT_ENDING_KILLED, process->code);
        ht_json_integer(json, "peak_bytes", peaks[id]);
        ht_json_integer(json, "peak_rss_bytes", process->peak_resident_bytes);
        ht_json_string_if_any(json, "host", ht_capture_string(capture, process->host));
        ht_json_integer(json, "count", ht_process_count(process));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

void ht_group_rows_init(struct ht_group_rows *rows, const struct ht_query *query, const struct ht_answer *answer,
                        const struct ht_group *groups, size_t count) {
    *rows = (struct ht_group_rows){query, &answer->stacks.places, groups,
                                   count, .value_key = "bytes",   .error_key = "bytes_error"};
    if (ht_view_is_time(query->selection.view))
        rows->times = ht_group_times(groups, count, &query->selection, &answer->stacks, query->by);
}

void ht_group_rows_deinit(struct ht_group_rows *rows) {
    ht_fields_clear(&rows->fields);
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
    struct ht_group group = index < rows->count ? rows->groups[index] : (struct ht_group){0};
    struct ht_fields *fields = &rows->fields;
    ht_fields_clear(fields);
    add_group(fields, places, by, &group);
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
