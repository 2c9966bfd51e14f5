// What resident memory was made of.
#include "report/summary/parts.h"
#include "report/text/parts.h"
#include "report/text/table.h"
#include "report/wording.h"

enum { MOMENTS = 2 };

// An RSS scan that is further below the peak than this is not passed off as the peak.
#define MOST_MISSED_SHARE 0.1

// Leaves out a row that has nothing to show.
static void add_row(struct ht_text_table *table, const char *name, const struct ht_explanation *const *moments,
                    const int64_t *bytes, bool is_part) {
    if (!bytes[0] && !bytes[1])
        return;
    ht_text_table_add(table, name);
    for (size_t i = 0; i < MOMENTS; i++) {
        bool is_known = moments[i]->is_known;
        ht_text_table_add(table, is_known ? ht_size_label(bytes[i]).text : "");
        ht_text_table_add(table, is_known && is_part && bytes[i] > 0
                                     ? ht_share_label(bytes[i], moments[i]->resident_bytes).text
                                     : "");
    }
}

void ht_show_resident_parts(struct ht_screen *screen, const struct ht_overview *overview) {
    bool is_moment = overview->moment.is_known;
    const struct ht_explanation *first = is_moment ? &overview->moment : &overview->fullest, *last = &overview->last;
    const struct ht_explanation *const moments[MOMENTS] = {first, last};
    if (!first->is_known && !last->is_known)
        return;
    bool is_missed = ht_share(ht_missed_resident_bytes(overview), overview->peak_resident_bytes) > MOST_MISSED_SHARE;
    ht_auto_free char *when = ht_format("at %s", ht_duration_label(first->time_ns).text);
    struct ht_text_table table = {
        .columns = {{"resident memory", HT_TONE_ACCENT, .weight = 1},
                    {is_moment || is_missed ? when : "at its peak", HT_TONE_STRONG, .is_figure = true},
                    {.is_figure = true, .is_close = true},
                    {"at the end", HT_TONE_STRONG, .is_figure = true},
                    {.is_figure = true, .is_close = true}},
        .column_count = 1 + 2 * MOMENTS};
    for (size_t part = 0; part < HT_PART_COUNT; part++)
        add_row(&table, ht_part_words[part], moments, (int64_t[]){first->parts[part], last->parts[part]}, true);
    add_row(&table, "in all", moments, (int64_t[]){first->resident_bytes, last->resident_bytes}, true);
    add_row(&table, "not resident: untouched heap", moments, (int64_t[]){first->untouched_bytes, last->untouched_bytes},
            false);
    add_row(&table, "not resident: mapped files", moments,
            (int64_t[]){ht_unread_file_bytes(first), ht_unread_file_bytes(last)}, false);
    ht_screen_new_line(screen);
    ht_text_table_finish(&table, screen);
    if (is_missed && !is_moment) {
        ht_auto_free char *text =
            ht_format("resident memory reached %s between two censuses; this is the fullest of them",
                      ht_size_label(overview->peak_resident_bytes).text);
        ht_show_remark(screen, "note", text);
    }
}
