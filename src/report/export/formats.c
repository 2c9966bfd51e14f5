#include "report/export/formats.h"

#include "capture/events.h"
#include "report/export/writers.h"

static const char *const names[HT_FORMAT_COUNT] = {"collapsed", "csv",        "events",   "json",  "massif",
                                                   "pprof",     "speedscope", "timeline", "vmprof"};
const struct ht_choices ht_format_choices = {names, HT_FORMAT_COUNT};

bool ht_export_choose_view(struct ht_query *query, enum ht_format format, bool has_chosen_view,
                           struct ht_error *error) {
    if (format == HT_FORMAT_EVENTS && has_chosen_view)
        return ht_fail(error, "events have no --view or --at; narrow them with --from and --to");
    if (format == HT_FORMAT_EVENTS)
        return ht_events_check(query->capture, error);
    if (format != HT_FORMAT_VMPROF)
        return true;
    if (!has_chosen_view)
        query->selection.view = HT_VIEW_CPU;
    if (!ht_view_is_time(query->selection.view))
        return ht_fail(error,
                       "vmprof holds samples of time; choose --view cpu or wall, and narrow it with --from and --to");
    return ht_query_check(query, error);
}

bool ht_write_export(FILE *out, enum ht_format format, const struct ht_query *query, struct ht_error *error) {
    static void (*const writers[HT_FORMAT_COUNT])(FILE *, const struct ht_query *) = {
        [HT_FORMAT_COLLAPSED] = ht_write_collapsed, [HT_FORMAT_CSV] = ht_write_csv,
        [HT_FORMAT_JSON] = ht_write_stacks_json,    [HT_FORMAT_MASSIF] = ht_write_massif,
        [HT_FORMAT_PPROF] = ht_write_pprof,         [HT_FORMAT_SPEEDSCOPE] = ht_write_speedscope,
        [HT_FORMAT_TIMELINE] = ht_write_timeline,   [HT_FORMAT_VMPROF] = ht_write_vmprof};
    if (format == HT_FORMAT_EVENTS)
        return ht_write_events(out, query, error);
    writers[format](out, query);
    return true;
}
