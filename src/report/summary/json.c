// The summary for programs. docs/commands.md lists the keys.
#include "profile/overview.h"
#include "report/json_parts.h"
#include "report/summary/summary.h"
#include "report/wording.h"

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

static void write_time(struct ht_json *json, const struct ht_capture *capture, struct ht_time_split time) {
    enum ht_value_kind cpu = ht_view_lack(capture, HT_VIEW_CPU) ? HT_VALUE_UNKNOWN : HT_VALUE_SECONDS;
    enum ht_value_kind wall = ht_view_lack(capture, HT_VIEW_WALL) ? HT_VALUE_UNKNOWN : HT_VALUE_SECONDS;
    struct ht_fields fields = {0};
    ht_field_number(&fields, "cpu_s", cpu, ht_cpu_ns(time));
    ht_field_number(&fields, "python_s", cpu, time.python_ns);
    ht_field_number(&fields, "native_s", cpu, time.native_ns);
    ht_field_number(&fields, "wait_s", wall, time.wait_ns);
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

static void write_top(struct ht_json *json, const struct ht_query *query, const struct ht_answer *answer) {
    HT_AUTO_GROUP_ROWS struct ht_group_rows rows;
    ht_group_rows_init(&rows, query, answer, query->top_rows ? query->top_rows : USUAL_ROWS);
    ht_json_open(json, "top", '[');
    for (size_t i = 0; i < rows.count; i++) {
        ht_json_open(json, NULL, '{');
        ht_fields_write_json(json, ht_group_row(&rows, i));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_threads(struct ht_json *json, const struct ht_query *query) {
    ht_auto_vector ht_texts names = ht_selection_thread_names(&query->selection, query->capture);
    ht_json_strings(json, "threads", names.items, names.count);
}

void ht_write_summary_json(FILE *out, const struct ht_query *query) {
    const struct ht_capture *capture = query->capture;
    HT_AUTO_ANSWER struct ht_answer answer;
    ht_answer_init(&answer, query);
    struct ht_overview overview = ht_overview_of(&answer.profile, &query->selection);

    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_heading(&json, query, &answer.profile);
    write_figures(&json, capture, &overview);
    write_time(&json, capture, overview.time);
    write_churn(&json, query, &overview);
    write_explanation(&json, "resident_at_peak", &overview.fullest);
    write_explanation(&json, "resident_at_end", &overview.last);
    write_explanation(&json, "resident_at_moment", &overview.moment);
    HT_AUTO_NOTES ht_notes notes = ht_notes_on(capture, &overview);
    ht_json_remarks(&json, capture, &notes);
    write_top(&json, query, &answer);
    ht_json_processes(&json, capture);
    write_threads(&json, query);
    ht_json_close(&json, '}');
}
