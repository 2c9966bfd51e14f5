// The summary for programs. docs/formats.md lists the keys.
#include <inttypes.h>

#include "profile/findings/findings.h"
#include "profile/short_names.h"
#include "report/json_parts.h"
#include "report/summary/parts.h"
#include "report/summary/summary.h"

enum { USUAL_ROWS = 100 };

static void write_figures(struct ht_json *json, const struct ht_capture *capture, const struct ht_overview *overview) {
    const struct ht_run *run = ht_capture_run(capture);
    ht_json_integer(json, "peak_bytes", overview->peak.tally.bytes);
    ht_json_integer(json, "peak_bytes_error", ht_amount_error(overview->peak));
    ht_json_seconds(json, "peak_time_s", overview->peak_ns);
    ht_json_integer(json, "peak_rss_bytes", overview->peak_resident_bytes);
    ht_json_integer(json, "end_bytes", overview->end.tally.bytes);
    ht_json_integer(json, "end_bytes_error", ht_amount_error(overview->end));
    ht_json_integer(json, "allocated_bytes", overview->allocated.tally.bytes);
    ht_json_integer(json, "allocated_bytes_error", ht_amount_error(overview->allocated));
    ht_json_integer(json, "allocation_count", ht_block_count(overview->allocated.tally));
    ht_json_integer_if(json, "earlier_bytes", run->was_attached, overview->earlier_bytes);
    ht_json_integer_if(json, "cgroup_limit_bytes", run->cgroup_limit_bytes > 0, run->cgroup_limit_bytes);
    ht_json_integer_if(json, "oom_kills", run->cgroup_oom_kills >= 0, run->cgroup_oom_kills);
    ht_json_integer_if(json, "event_count", run->log, run->event_count);
    ht_json_seconds(json, "symbols_s", run->symbols_ns);
    ht_json_integer(json, "stack_nodes", (int64_t)capture->nodes.count - 1);
}

static void write_time(struct ht_json *json, const struct ht_capture *capture, const struct ht_overview *overview) {
    struct ht_time_split time = overview->time;
    enum ht_value_kind cpu = ht_view_lack(capture, HT_VIEW_CPU) ? HT_VALUE_UNKNOWN : HT_VALUE_SECONDS;
    enum ht_value_kind wall = ht_view_lack(capture, HT_VIEW_WALL) ? HT_VALUE_UNKNOWN : HT_VALUE_SECONDS;
    struct ht_fields fields = {0};
    ht_field_number(&fields, "cpu_s", cpu, ht_cpu_ns(time));
    ht_field_number(&fields, "python_s", cpu, time.python_ns);
    ht_field_number(&fields, "native_s", cpu, time.native_ns);
    ht_field_number(&fields, "wait_s", wall, time.wait_ns);
    ht_field_number(&fields, "gc_s", cpu, overview->marked.collector_ns);
    ht_field_number(&fields, "gil_wait_s", wall, overview->marked.gil_ns);
    ht_field_number(&fields, "task_wait_s", wall, overview->marked.task_ns);
    ht_fields_write_json(json, &fields);
}

static void write_sizes(struct ht_json *json, const struct ht_query *query) {
    if (!ht_selection_has_sizes(&query->selection, query->capture)) {
        ht_json_null(json, "sizes");
        return;
    }
    struct ht_sizes sizes = ht_sizes_of(query->capture, &query->selection);
    ht_json_open(json, "sizes", '[');
    for (size_t power = 0; power < HT_SIZE_POWERS; power++) {
        if (ht_tally_is_zero(sizes.bins[power]))
            continue;
        ht_json_open(json, NULL, '{');
        ht_json_integer(json, "up_to_bytes", (int64_t)1 << power);
        ht_json_integer(json, "bytes", sizes.bins[power].bytes);
        ht_json_integer(json, "count", ht_block_count(sizes.bins[power]));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_churn(struct ht_json *json, const struct ht_query *query, const struct ht_overview *overview) {
    bool has_temporary = !ht_view_lack(query->capture, HT_VIEW_TEMPORARY);
    struct ht_tally allocated = overview->allocated.tally;
    ht_json_integer(json, "allocated_bytes_per_second", ht_rate_of(overview, allocated.bytes));
    ht_json_integer(json, "allocations_per_second", ht_rate_of(overview, ht_block_count(allocated)));
    ht_json_integer_if(json, "temporary_bytes", has_temporary, overview->temporary.tally.bytes);
    ht_json_integer_if(json, "temporary_bytes_error", has_temporary, ht_amount_error(overview->temporary));
    ht_json_integer_if(json, "temporary_count", has_temporary, ht_block_count(overview->temporary.tally));
    write_sizes(json, query);
    ht_json_open(json, "allocators", '[');
    for (size_t allocator = 0; allocator < HT_ALLOCATOR_COUNT; allocator++) {
        if (ht_tally_is_zero(overview->by_allocator[allocator].tally))
            continue;
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "allocator", ht_allocator_names[allocator]);
        ht_json_amount(json, overview->by_allocator[allocator]);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_explanation(struct ht_json *json, const char *key, const struct ht_explanation *explanation) {
    if (!explanation->is_known) {
        ht_json_null(json, key);
        return;
    }
    ht_json_open(json, key, '{');
    ht_json_seconds(json, "time_s", explanation->time_ns);
    ht_json_integer(json, "rss_bytes", explanation->resident_bytes);
    ht_json_open(json, "parts", '{');
    for (size_t part = 0; part < HT_PART_COUNT; part++)
        ht_json_integer(json, ht_part_keys[part], explanation->parts[part]);
    ht_json_close(json, '}');
    ht_json_integer(json, "untouched_bytes", explanation->untouched_bytes);
    ht_json_integer(json, "mapped_file_bytes", explanation->mapped_file_bytes);
    ht_json_close(json, '}');
}

static void write_high(struct ht_json *json, const char *key, const struct ht_findings *findings,
                       const struct ht_high *high) {
    ht_json_open(json, key, '{');
    ht_json_seconds(json, "time_s", high->time_ns);
    ht_json_integer(json, "peak_bytes", high->bytes);
    if (high->has_owner) {
        ht_json_open(json, "owner", '{');
        ht_json_group(json, &findings->answer.stacks.places, findings->query.by,
                      &(struct ht_group){.member = high->member});
        ht_json_integer(json, "bytes", high->owned_bytes);
        ht_json_close(json, '}');
    } else {
        ht_json_null(json, "owner");
    }
    ht_json_close(json, '}');
}

static void write_details(struct ht_json *json, const struct ht_findings *findings, size_t row) {
    const struct ht_ranking *ranking = &findings->ranking;
    const struct ht_places *places = &findings->answer.stacks.places;
    struct ht_row_details details = row < ranking->detail_count ? ranking->details[row] : (struct ht_row_details){0};
    char id[sizeof "0123456789abcdef"];
    snprintf(id, sizeof id, "%016" PRIx64,
             ht_group_identity(places, findings->query.by, ranking->groups.items[row].member));
    ht_json_string(json, "id", id);
    ht_json_string_if_any(json, "blocks", ht_blocks_label(details.blocks, false).text);
    ht_auto_free char *remark = ht_row_remark(ranking, row, places);
    ht_json_string_if_any(json, "remark", remark ? remark : "");
    ht_json_integer_if(json, "saves_bytes", details.has_saving, details.saves_bytes);
    if (details.next_peak.bytes)
        write_high(json, "next_peak", findings, &details.next_peak);
    else
        ht_json_null(json, "next_peak");
    if (findings->answer.profile.view == HT_VIEW_RESIDENT) {
        ht_json_integer(json, "copied_bytes", details.copied_bytes);
        ht_json_integer(json, "copied_by", details.copier_count);
    }
    if (findings->answer.profile.view == HT_VIEW_WALL) {
        ht_json_seconds(json, "idle_s", ranking->groups.items[row].idle_ns);
        ht_json_integer(json, "waiting_tasks", details.waiting_tasks);
    }
    ht_json_open(json, "callers", '[');
    for (size_t i = 0; i < details.caller_count; i++) {
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, ht_place_at(places, details.callers[i].place));
        ht_json_integer(json, "bytes", details.callers[i].value);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

// Each of the first `most` rows is an object, unless `is_alone`: then the keys go into the object that is open.
static void write_rows(struct ht_json *json, const struct ht_findings *findings, size_t most, bool is_alone) {
    const ht_groups *groups = &findings->ranking.groups;
    HT_AUTO_GROUP_ROWS struct ht_group_rows rows;
    ht_group_rows_init(&rows, &findings->query, &findings->answer, groups->items, ht_min(most, groups->count));
    for (size_t i = 0; i < rows.count; i++) {
        if (!is_alone)
            ht_json_open(json, NULL, '{');
        ht_fields_write_json(json, ht_group_row(&rows, i));
        write_details(json, findings, i);
        if (!is_alone)
            ht_json_close(json, '}');
    }
}

static void write_findings(struct ht_json *json, const struct ht_findings *findings) {
    const struct ht_profile *profile = &findings->answer.profile;
    ht_json_remarks(json, profile->capture, &findings->notes);
    ht_auto_free char *next = ht_next_command(findings, ht_rival_pid(&findings->query));
    ht_json_string_if_any(json, "next", next ? next : "");
    if (profile->total.tally.value) {
        ht_json_open(json, "lead", '{');
        ht_json_string(json, "view", ht_view_names[profile->view]);
        if (ht_view_is_sum(profile->view))
            ht_json_null(json, "time_s");
        else
            ht_json_seconds(json, "time_s", profile->time_ns);
        write_rows(json, findings, 1, true);
        ht_json_close(json, '}');
    } else {
        ht_json_null(json, "lead");
    }
    HT_AUTO_HELD_BY struct ht_held_by held_by =
        ht_largest_holders(&findings->answer.stacks, ht_summary_snapshot(findings));
    ht_json_held_by(json, &held_by);
    ht_json_open(json, "stages", '[');
    for (size_t i = 0; i < findings->ranking.stage_count; i++)
        write_high(json, NULL, findings, &findings->ranking.stages[i]);
    ht_json_close(json, ']');
}

static void write_choices(struct ht_json *json, const struct ht_query *query) {
    ht_auto_vector ht_texts names = ht_selection_thread_names(&query->selection, query->capture);
    ht_json_strings(json, "threads", names.items, names.count);
    HT_AUTO_DICTIONARY struct ht_dictionary seen = {0};
    ht_auto_vector ht_texts tags = ht_tag_names(query->capture, false, &seen);
    ht_json_strings(json, "tags", tags.items, tags.count);
}

void ht_write_summary_json(FILE *out, const struct ht_query *query) {
    const struct ht_capture *capture = query->capture;
    size_t most = query->top_rows ? query->top_rows : USUAL_ROWS;
    HT_AUTO_FINDINGS struct ht_findings findings;
    ht_findings_init(&findings, query, most);
    struct ht_overview overview = findings.overview;
    // The total and `top` are always of the query's own view, whichever leads.
    HT_AUTO_FINDINGS struct ht_findings other = {0};
    struct ht_query chosen = *query;
    chosen.has_chosen_view = true;
    bool is_lead = findings.query.selection.view == query->selection.view;
    if (!is_lead)
        ht_findings_init_with(&other, &chosen, &findings.answer.stacks, most);
    const struct ht_findings *asked = is_lead ? &findings : &other;

    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_heading(&json, query, &asked->answer.profile);
    write_figures(&json, capture, &overview);
    write_time(&json, capture, &overview);
    write_churn(&json, query, &overview);
    write_explanation(&json, "resident_at_peak", &overview.fullest);
    write_explanation(&json, "resident_at_end", &overview.last);
    write_explanation(&json, "resident_at_moment", &overview.moment);
    write_findings(&json, &findings);
    ht_json_open(&json, "top", '[');
    write_rows(&json, asked, most, false);
    ht_json_close(&json, ']');
    ht_json_processes(&json, capture);
    write_choices(&json, query);
    ht_json_close(&json, '}');
}
