// Writes every report of a capture's snapshots, for the sanitizers to watch.
#pragma once

#include "report/objects/report.h"

static inline void write_every_objects_report(FILE *out, const struct ht_query *selected, size_t variant) {
    struct ht_query query = *selected, old = *selected;
    query.selection.view = HT_VIEW_END;
    old.selection.view = HT_VIEW_PEAK;
    for (int is_difference = 0; is_difference < 2; is_difference++) {
        HT_AUTO_OBJECTS struct ht_objects objects = {0};
        if (!ht_objects_init(&objects, &query, is_difference ? &old : NULL, &(struct ht_error){0}))
            return;
        objects.by = variant % 4 ? HT_OBJECTS_BY_HOLDER : HT_OBJECTS_BY_TYPE;
        if (!is_difference && variant % 4 == 1)
            ht_objects_narrow(&objects, "a", &(struct ht_error){0});
        ht_write_objects(out, &objects, (struct ht_terminal){variant % 2 ? 40 : 300, .is_ascii = variant % 3 == 0});
        ht_write_objects_json(out, &objects);
        if (!is_difference)
            continue;
        ht_write_objects_diff_json(out, &objects);
        ht_write_objects_diff_markdown(out, &objects);
    }
}
