// The leaks for programs. docs/formats.md lists the keys.
#include "profile/resident.h"
#include "report/json_parts.h"
#include "report/leaks/report.h"

static void write_rate(struct ht_json *json, double bytes_per_second, double error) {
    ht_json_integer(json, "bytes_per_second", ht_whole(ceil(bytes_per_second)));
    ht_json_integer(json, "bytes_per_second_error", ht_whole(ceil(error)));
}

static void write_place(struct ht_json *json, const char *key, const struct ht_places *places, uint32_t id) {
    ht_json_open(json, key, '{');
    ht_json_place(json, places, ht_place_at(places, id));
    ht_json_close(json, '}');
}

static void write_stack(struct ht_json *json, const struct ht_stacks *stacks, uint32_t node) {
    ht_auto_vector ht_ids ids = {0};
    ht_stack_places(stacks, node, &ids);
    ht_json_stack(json, &stacks->places, &ids);
}

static void write_growth(struct ht_json *json, const struct ht_places *places, const struct ht_site *site) {
    ht_json_string(json, "verdict", ht_verdict_names[site->verdict]);
    ht_json_amount(json, site->amount);
    ht_json_integer(json, "peak_bytes", site->peak_bytes);
    write_rate(json, site->bytes_per_second, site->bytes_per_second_error);
    ht_json_integer(json, "process_count", site->process_count);
    ht_json_integer(json, "worker_count", site->worker_count);
    ht_json_integer(json, "growing_worker_count", site->growing_worker_count);
    if (site->caller)
        write_place(json, "caller", places, site->caller);
    else
        ht_json_null(json, "caller");
    ht_json_open(json, "callers", '[');
    ht_vector_each (caller, &site->callers) {
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, ht_place_at(places, caller->place));
        ht_json_integer(json, "bytes_per_second", ht_whole(caller->bytes_per_second));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
    ht_json_open(json, "tags", '[');
    ht_vector_each (tag, &site->tags) {
        ht_auto_free char *pair = ht_tag_pair(ht_frame_marker(places->capture, tag->frame));
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "tag", pair);
        ht_json_integer(json, "bytes_per_second", ht_whole(tag->bytes_per_second));
        ht_json_integer_if(json, "bytes_per_entry", tag->bytes_per_entry > 0, ht_whole(tag->bytes_per_entry));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
    ht_json_integers(json, "history", site->history, HT_SITE_POINTS);
}

static void write_site(struct ht_json *json, const struct ht_leak_report *report, const struct ht_site *site) {
    const struct ht_stacks *stacks = &report->stacks;
    ht_json_open(json, NULL, '{');
    ht_json_group(json, &stacks->places, report->query->by,
                  &(struct ht_group){.member = site->member, .main_place = ht_stack_owner(stacks, site->node)});
    write_growth(json, &stacks->places, site);
    write_stack(json, stacks, site->node);
    HT_AUTO_HELD_BY struct ht_held_by held_by = ht_site_holders(report, site);
    ht_json_held_by(json, &held_by);
    ht_json_close(json, '}');
}

static void write_unexplained(struct ht_json *json, const struct ht_leak_report *report) {
    ht_json_open(json, NULL, '{');
    ht_json_string(json, "function", HT_UNEXPLAINED_NAME);
    ht_json_string(json, "file", "");
    ht_json_null(json, "line");
    ht_json_null(json, "source");
    ht_json_string(json, "part", ht_part_keys[report->leaks.unexplained_part]);
    write_growth(json, &report->stacks.places, &report->leaks.unexplained);
    ht_json_open(json, "stack", '[');
    ht_json_close(json, ']');
    ht_json_held_by(json, &(struct ht_held_by){0});
    ht_json_close(json, '}');
}

static void write_sites(struct ht_json *json, const struct ht_leak_report *report) {
    const struct ht_leaks *leaks = &report->leaks;
    ht_json_boolean(json, "judged", leaks->is_judged);
    ht_json_seconds(json, "from_s", leaks->from_ns);
    ht_json_seconds(json, "to_s", leaks->to_ns);
    ht_json_integer(json, "growing_count", (int64_t)leaks->growing_count + leaks->has_unexplained);
    ht_json_integer(json, "unsure_count", (int64_t)leaks->unsure_count);
    write_rate(json, leaks->bytes_per_second, leaks->bytes_per_second_error);
    ht_json_open(json, "sites", '[');
    for (size_t i = 0; i < ht_min(leaks->growing_count, report->most_rows); i++)
        write_site(json, report, &leaks->sites.items[i]);
    if (leaks->has_unexplained)
        write_unexplained(json, report);
    for (size_t i = leaks->growing_count; i < leaks->sites.count; i++)
        write_site(json, report, &leaks->sites.items[i]);
    ht_json_close(json, ']');
}

static void write_callers(struct ht_json *json, const struct ht_leak_report *report,
                          const struct ht_unfreed_origin *origin) {
    const struct ht_places *places = &report->stacks.places;
    ht_json_open(json, "callers", '[');
    for (size_t i = 0; i < ht_min(origin->parts.count, report->most_rows); i++) {
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, ht_place_at(places, origin->parts.items[i].caller));
        ht_json_amount(json, origin->parts.items[i].amount);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_unfreed(struct ht_json *json, const struct ht_leak_report *report) {
    const struct ht_unfreed *unfreed = &report->unfreed;
    ht_json_integer(json, "never_freed_bytes", unfreed->profile.total.tally.bytes);
    ht_json_integer(json, "never_freed_bytes_error", ht_amount_error(unfreed->profile.total));
    ht_json_integer(json, "never_freed_count", ht_block_count(unfreed->profile.total.tally));
    ht_json_integer(json, "runtime_bytes", unfreed->runtime.tally.bytes);
    ht_json_open(json, "never_freed", '[');
    for (size_t i = 0; i < report->unfreed_count; i++) {
        ht_json_open(json, NULL, '{');
        ht_json_group(json, &report->stacks.places, report->query->by, &report->unfreed_groups.items[i]);
        ht_json_amount(json, report->unfreed_groups.items[i].amount);
        write_stack(json, &report->stacks, report->unfreed_origins[i].node);
        write_callers(json, report, &report->unfreed_origins[i]);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
    ht_json_open(json, "suppressions", '[');
    for (uint32_t id = 1; id <= report->suppressions->patterns.texts.count; id++) {
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "pattern", ht_dictionary_text(&report->suppressions->patterns, id));
        ht_json_amount(json, unfreed->suppressed[id]);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_lost(struct ht_json *json, const struct ht_leak_report *report) {
    const struct ht_places *places = &report->stacks.places;
    ht_json_integer_if(json, "lost_bytes", report->lost.is_known, report->lost.bytes);
    ht_json_open(json, "lost", '[');
    for (size_t i = 0; i < ht_min(report->lost.lines.count, report->most_rows); i++) {
        const struct ht_lost_line *line = &report->lost.lines.items[i];
        if (!line->place)
            continue;
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, ht_place_at(places, line->place));
        ht_json_integer(json, "bytes", line->bytes);
        write_stack(json, &report->stacks, line->node);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

void ht_write_leaks_json(FILE *out, const struct ht_leak_report *report) {
    const struct ht_capture *capture = report->query->capture;
    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_run(&json, capture);
    write_lost(&json, report);
    write_sites(&json, report);
    write_unfreed(&json, report);
    ht_json_remarks(&json, capture, &report->notes);
    ht_json_close(&json, '}');
}
