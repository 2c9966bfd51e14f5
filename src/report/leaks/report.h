// The outputs of heaptide leaks.
#pragma once

#include "profile/leaks/leaks.h"
#include "profile/leaks/unfreed.h"
#include "profile/notes.h"
#include "profile/objects/lost.h"
#include "profile/query.h"
#include "report/objects/held_by.h"
#include "report/text/screen.h"
#include "report/wording.h"

// The history of the live heap is what is judged, so a view can only say until when, or that pages are to count.
// Fails if the view says anything else.
bool ht_leaks_settle(struct ht_query *query, bool has_chosen_view, struct ht_error *error);

// A report must not move, and borrows the query and the suppressions.
struct ht_leak_report {
    const struct ht_query *query;
    const struct ht_suppressions *suppressions;
    size_t most_rows; // In each part.
    struct ht_stacks stacks;
    struct ht_leaks leaks;
    struct ht_unfreed unfreed;
    ht_groups unfreed_groups; // The first `unfreed_count` are in order, and have their origins.
    struct ht_unfreed_origin *unfreed_origins;
    size_t unfreed_count;
    struct ht_lost lost;
    ht_notes notes;
};

// The query's own number of rows overrules `usual_rows`.
void ht_leak_report_init(struct ht_leak_report *report, const struct ht_query *query,
                         const struct ht_suppressions *suppressions, size_t usual_rows);
void ht_leak_report_deinit(struct ht_leak_report *report);

#define HT_AUTO_LEAK_REPORT __attribute__((cleanup(ht_leak_report_deinit)))

void ht_write_leaks(FILE *out, const struct ht_leak_report *report, struct ht_terminal terminal);
void ht_write_leaks_json(FILE *out, const struct ht_leak_report *report);

// What the report begins with: one sentence, or two if resident memory grows beside some sites.
ht_notes ht_leak_verdicts(const struct ht_leaks *leaks);

// Adds the notes on how far to trust the verdicts.
void ht_note_leaks(ht_notes *notes, const struct ht_leaks *leaks);

// "route=/orders leaks 40.0 KiB a request, 118 MiB/min". The caller frees it.
char *ht_leak_tag_words(const struct ht_capture *capture, const struct ht_leak_tag *tag);

// For leaks that are not judged. The caller frees it.
char *ht_why_not_judged(const struct ht_leaks *leaks);

// What stands for the line of resident memory that no site explains, and what that memory mostly is.
#define HT_UNEXPLAINED_NAME "[resident memory]"
const char *ht_unexplained_words(const struct ht_leaks *leaks);

// 118 MiB/min
struct ht_label ht_rate_label(double bytes_per_second);

// "app.py:12 make", or where a caller tells it from another site, "app.py:12 make, from app.py:30 audit". The caller
// frees it.
char *ht_site_name(const struct ht_leak_report *report, const struct ht_site *site);

// Who holds a growing site's memory, if the capture has snapshots.
struct ht_held_by ht_site_holders(const struct ht_leak_report *report, const struct ht_site *site);

// Nothing without a snapshot that knows every block.
void ht_show_lost(struct ht_screen *screen, const struct ht_leak_report *report);

// The gate of --fail-above.
struct ht_leak_limit {
    const char *text; // As it was typed. NULL if there is none.
    uint64_t bytes;
    int64_t per_ns; // If it is a rate of growth. With 0, it is a size that was never freed.
};

// Borrows the text, which may be NULL.
bool ht_leak_limit_parse(struct ht_leak_limit *limit, const char *text, struct ht_error *error);

// Fails, naming the worst site, if the leaks are above the limit.
bool ht_leak_limit_check(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                         struct ht_error *error);

// Fails, saying why, if the capture cannot show that the leaks are within the limit.
bool ht_leak_limit_can_judge(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                             struct ht_error *error);

// As those two, for a size that is limited to the lost blocks.
bool ht_lost_limit_check(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                         struct ht_error *error);
bool ht_lost_limit_can_judge(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                             struct ht_error *error);
