// The outputs of heaptide summary.
#pragma once

#include "profile/query.h"
#include "report/text/screen.h"

struct ht_summary_style {
    struct ht_terminal terminal;
    bool was_just_saved;
};

void ht_write_summary(FILE *out, const struct ht_query *query, const struct ht_summary_style *style);
void ht_write_summary_json(FILE *out, const struct ht_query *query);
