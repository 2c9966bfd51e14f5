// The outputs of heaptide diff.
#pragma once

#include "profile/diff/diff.h"
#include "profile/notes.h"
#include "profile/query.h"
#include "report/text/screen.h"
#include "report/wording.h"

struct ht_diff_report {
    const struct ht_diff *diff;
    const char *old_name, *new_name;   // Of the files, or of the moments.
    size_t top_rows;                   // 0 for as many as suit the output.
    const char *limit;                 // As it was typed. NULL if there is none.
    const char *blind_spot;            // Why the limit cannot be judged, or NULL.
    const struct ht_query *queries[2]; // The old side's and the new one's. NULL for a baseline.
    enum ht_diff_outcome gate;
    ht_notes notes;
};

// Reads --fail-above, in the view's unit.
bool ht_read_diff_limit(const char *text, enum ht_view view, int64_t old_value, double *limit, struct ht_error *error);

// Sets the gate and the notes from the rest. Fails if the limit cannot be read; otherwise the caller frees the notes.
bool ht_diff_report_judge(struct ht_diff_report *report, struct ht_error *error);

// Fails, naming the line that grew the most, if the total is above the limit.
bool ht_diff_report_check(const struct ht_diff_report *report, struct ht_error *error);

void ht_write_diff(FILE *out, const struct ht_diff_report *report, struct ht_terminal terminal);
void ht_write_diff_markdown(FILE *out, const struct ht_diff_report *report);
void ht_put_markdown_code(FILE *out, const char *text, bool is_in_table);
const char *ht_gate_markdown(bool is_above_limit, bool is_blind);
void ht_write_diff_json(FILE *out, const struct ht_diff_report *report);

// "peak heap grew by 20.0 MiB (+33%)". The caller frees these.
char *ht_diff_headline(const struct ht_diff *diff);

// "app.py:12 load", in the new side if it is there.
char *ht_difference_name(const struct ht_diff *diff, const struct ht_difference *row);

// +20.0 MiB, -1.20 s or 0.
struct ht_label ht_change_label(enum ht_view view, int64_t change);
