// The keys that the reports in JSON have in common.
#pragma once

#include "profile/notes.h"
#include "profile/overview.h"
#include "profile/query.h"
#include "report/encoding/fields.h"

// What was recorded.
void ht_json_run(struct ht_json *json, const struct ht_capture *capture);

// The unit of the keys that end in "bytes".
void ht_json_unit(struct ht_json *json, enum ht_view view);

// What was recorded, the view, its unit and the profile's total.
void ht_json_heading(struct ht_json *json, const struct ht_query *query, const struct ht_profile *profile);

void ht_json_amount(struct ht_json *json, struct ht_amount amount);
void ht_json_place(struct ht_json *json, const struct ht_places *places, const struct ht_place *place);
void ht_json_processes(struct ht_json *json, const struct ht_capture *capture);

// The keys that name a group: its package, thread, pid or allocator if it is one, and its place.
void ht_json_group(struct ht_json *json, const struct ht_places *places, enum ht_grouping by,
                   const struct ht_group *group);

void ht_json_notes(struct ht_json *json, const ht_notes *notes);

// The capture's warnings, and these notes.
void ht_json_remarks(struct ht_json *json, const struct ht_capture *capture, const ht_notes *notes);

// The groups of a view as rows for programs: `top` in the JSON summary, and the CSV export.
struct ht_group_rows {
    const struct ht_query *query;
    const struct ht_places *places;
    const struct ht_group *groups;
    size_t count;                // Of rows.
    struct ht_group_time *times; // In a view of time.
    const char *value_key, *error_key;
    struct ht_fields fields;
};

// The answer and the first `count` groups must outlive the rows.
void ht_group_rows_init(struct ht_group_rows *rows, const struct ht_query *query, const struct ht_answer *answer,
                        const struct ht_group *groups, size_t count);
void ht_group_rows_deinit(struct ht_group_rows *rows);

#define HT_AUTO_GROUP_ROWS __attribute__((cleanup(ht_group_rows_deinit)))

// Valid until the next call. Past the last row, only the keys mean anything.
const struct ht_fields *ht_group_row(struct ht_group_rows *rows, size_t index);

// The key "stack", with these places.
void ht_json_stack(struct ht_json *json, const struct ht_places *places, const ht_ids *ids);
