// Who holds the memory in one snapshot, or what changed between two.
#pragma once

#include "profile/notes.h"
#include "profile/objects/choice.h"
#include "profile/query.h"
#include "report/objects/names.h"
#include "report/text/screen.h"

enum ht_objects_by { HT_OBJECTS_BY_HOLDER, HT_OBJECTS_BY_TYPE };

extern const struct ht_choices ht_objects_by_choices;
extern const struct ht_choices ht_snapshot_view_choices; // The first two of enum ht_view.

struct ht_shown_holder {
    const struct ht_holder_row *row;
    int64_t holding_bytes;
};

// A zeroed one may be given to ht_objects_deinit. It must not move.
struct ht_objects {
    const struct ht_query *query;
    struct ht_snapshot_source source, old; // `old` is zeroed unless it is a difference.
    struct ht_stacks stacks, old_stacks;
    struct ht_holder_cut cut;
    enum ht_objects_by by;
    const char *holding;                     // FILE:LINE, or NULL.
    HT_VECTOR(struct ht_shown_holder) shown; // The rows that are not empty, or that hold what the line allocated.
    const char *limit;                       // Of a difference, as it was typed; or NULL.
    const char *blind_spot;                  // Why the limit cannot be judged, or NULL.
    bool is_above_limit;
    ht_notes notes;
};

// Fails, saying how to get one, if the query has no snapshot.
bool ht_objects_check(const struct ht_query *query, struct ht_error *error);

// Subtracts the snapshot of `old` unless that is NULL. Fails as ht_objects_check does. The queries must outlive the
// report.
bool ht_objects_init(struct ht_objects *objects, const struct ht_query *query, const struct ht_query *old,
                     struct ht_error *error);
void ht_objects_deinit(struct ht_objects *objects);

#define HT_AUTO_OBJECTS __attribute__((cleanup(ht_objects_deinit)))

// Shows only the holders of what was allocated by a line, or by the code that it called. LINE may be left out.
bool ht_objects_narrow(struct ht_objects *objects, const char *file_and_line, struct ht_error *error);

// How many holders or types to list. `usual` counts unless the query has a number.
static inline size_t ht_objects_row_count(const struct ht_objects *objects, size_t usual) {
    size_t all = objects->by == HT_OBJECTS_BY_TYPE ? objects->cut.types.count : objects->shown.count;
    return ht_min(all, objects->query->top_rows ? objects->query->top_rows : usual);
}

// "at 8.10 s: 412 MiB in 3.10 million objects". The caller frees it.
char *ht_objects_headline(const struct ht_objects *objects);

void ht_write_objects(FILE *out, const struct ht_objects *objects, struct ht_terminal terminal);
void ht_write_objects_json(FILE *out, const struct ht_objects *objects);

// For a difference alone.
void ht_write_objects_diff_markdown(FILE *out, const struct ht_objects *objects);
void ht_write_objects_diff_json(FILE *out, const struct ht_objects *objects);
