// The outputs of heaptide export.
#pragma once

#include <stdio.h>

#include "profile/query.h"

enum ht_format {
    HT_FORMAT_COLLAPSED,
    HT_FORMAT_CSV,
    HT_FORMAT_EVENTS,
    HT_FORMAT_JSON,
    HT_FORMAT_MASSIF,
    HT_FORMAT_PPROF,
    HT_FORMAT_SPEEDSCOPE,
    HT_FORMAT_TIMELINE,
    HT_FORMAT_VMPROF,
    HT_FORMAT_COUNT
};

extern const struct ht_choices ht_format_choices;

static inline bool ht_format_is_binary(enum ht_format format) {
    return format == HT_FORMAT_PPROF || format == HT_FORMAT_VMPROF;
}

// Gives the query the format's own view unless the user has chosen one. Fails if the format cannot hold it, or the
// capture lacks it.
bool ht_export_choose_view(struct ht_query *query, enum ht_format format, bool has_chosen_view, struct ht_error *error);

// Fails only if the event log is damaged, having written the events before the damage.
bool ht_write_export(FILE *out, enum ht_format format, const struct ht_query *query, struct ht_error *error);
