// Writes every report of a capture, for the sanitizers to watch.
#pragma once

#include "answers.h"
#include "objects.h"
#include "report/export/formats.h"
#include "report/page/page.h"
#include "report/summary/summary.h"

static inline void write_every_report(const struct ht_capture *capture, size_t variant) {
    static FILE *nowhere;
    nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
    struct ht_query query = {.capture = capture,
                             .selection = {.view = variant % HT_VIEW_COUNT, .at_ns = 2},
                             .frames = variant % HT_FRAMES_COUNT,
                             .by = variant / 2 % HT_BY_COUNT};
    static const char *names[] = {"a.b", "./a"};
    if (variant % 5 == 0)
        query.own_code = (struct ht_own_code){{names, 1}, {names + 1, 1}};
    query.selection.pid = variant % 7 ? 0 : capture->processes.items[capture->processes.count - 1].pid;
    if (!ht_query_check(&query, &(struct ht_error){0}))
        return;
    query.path = "path";
    ht_write_summary(nowhere, &query, &(struct ht_summary_style){ht_terminal_at(-1)});
    ht_write_summary_json(nowhere, &query);
    ht_write_page(nowhere, &(struct ht_page_request){&query, variant % 2 ? capture : NULL, "new", "old"});
    for (enum ht_format format = 0; format < HT_FORMAT_COUNT; format++)
        ht_write_export(nowhere, format, &query, &(struct ht_error){0});
    write_every_objects_report(nowhere, &query, variant);
    write_every_answer(nowhere, &query);
}
