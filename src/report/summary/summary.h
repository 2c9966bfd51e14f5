// The outputs of heaptide summary.
#pragma once

#include "profile/query.h"
#include "report/text/screen.h"

struct ht_summary_style {
    struct ht_terminal terminal;
    const char *path; // The capture's, for the hint at the end. NULL for no hint.
    bool was_just_saved;
    bool has_chosen_view; // By the user. If not, the summary shows what suits the capture in place of the peak.
};

void ht_write_summary(FILE *out, const struct ht_query *query, const struct ht_summary_style *style);
void ht_write_summary_json(FILE *out, const struct ht_query *query);
