// A comparison for programs. docs/formats.md lists the keys.
#include "report/diff/report.h"
#include "report/json_parts.h"

enum { USUAL_ROWS = 100 };

static void write_values(struct ht_json *json, const struct ht_difference *difference) {
    ht_json_integer(json, "old_bytes", difference->old_value);
    ht_json_integer(json, "new_bytes", difference->new_value);
    ht_json_integer(json, "change_bytes", ht_change_of(difference));
    ht_json_integer(json, "change_bytes_error", ht_amount_error((struct ht_amount){.variance = difference->variance}));
    ht_json_boolean(json, "noise", ht_is_noise(difference));
}

static void write_row(struct ht_json *json, const struct ht_diff *diff, const struct ht_difference *row) {
    const struct ht_line *old = row->old_index == HT_NO_MATCH ? NULL : &diff->old->lines.items[row->old_index];
    const struct ht_line *new = row->new_index == HT_NO_MATCH ? NULL : &diff->new->lines.items[row->new_index];
    const struct ht_line *line = ht_difference_line(diff, row);
    enum ht_grouping by = diff->new->by;
    ht_json_open(json, NULL, '{');
    if (by < HT_BY_PACKAGE) {
        ht_json_string(json, "function", line->function);
        ht_json_string(json, "file", line->file);
        ht_json_integer_if(json, "line", new && new->number, new ? new->number : 0);
        ht_json_integer_if(json, "old_line", old && old->number, old ? old->number : 0);
        ht_json_string_if_any(json, "source", line->source);
    } else {
        ht_json_string(json, ht_grouping_names[by], by == HT_BY_PROCESS ? line->source : line->function);
    }
    write_values(json, row);
    ht_json_close(json, '}');
}

void ht_write_diff_json(FILE *out, const struct ht_diff_report *report) {
    const struct ht_diff *diff = report->diff;
    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_string(&json, "view", ht_view_names[diff->new->view]);
    ht_json_string(&json, "by", ht_grouping_names[diff->new->by]);
    ht_json_unit(&json, diff->new->view);
    write_values(&json, &diff->total);
    ht_json_string_if_any(&json, "limit", report->limit ? report->limit : "");
    ht_json_boolean(&json, "failed", report->gate == HT_ABOVE_LIMIT || report->blind_spot);
    ht_json_boolean(&json, "judged", !report->blind_spot);
    ht_json_notes(&json, &report->notes);
    ht_json_open(&json, "rows", '[');
    for (size_t i = 0; i < ht_min(diff->rows.count, report->top_rows ? report->top_rows : USUAL_ROWS); i++)
        write_row(&json, diff, &diff->rows.items[i]);
    ht_json_close(&json, ']');
    ht_json_close(&json, '}');
}
