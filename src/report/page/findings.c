#include "report/page/findings.h"

#include "profile/findings/findings.h"
#include "profile/short_names.h"
#include "report/leaks/report.h"

enum { MOST_DESCRIBED = 10 };

static void write_stages(struct ht_json *json, const struct ht_findings *findings) {
    ht_json_open(json, "stages", '[');
    for (size_t i = 0; i < findings->ranking.stage_count; i++) {
        const struct ht_high *stage = &findings->ranking.stages[i];
        ht_auto_free char *name = ht_stage_name(findings, stage);
        ht_json_open(json, NULL, '{');
        ht_page_json_text(json, "name", name, HT_PAGE_NAME_BYTES);
        ht_json_integer(json, "timeNs", stage->time_ns);
        ht_json_integer(json, "bytes", stage->bytes);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_rows(struct ht_json *json, struct ht_labels *labels, const struct ht_findings *findings) {
    const struct ht_ranking *ranking = &findings->ranking;
    ht_json_open(json, ht_view_names[findings->query.selection.view], '[');
    for (size_t i = 0; i < ht_min(ranking->detail_count, (size_t)MOST_DESCRIBED); i++) {
        const struct ht_row_details *details = &ranking->details[i];
        ht_auto_free char *remark = ht_row_remark(ranking, i, &findings->answer.stacks.places);
        ht_json_open(json, NULL, '{');
        ht_json_integer(json, "label", ht_label_of(labels, ranking->groups.items[i].member, HT_BY_LINE));
        ht_json_string(json, "blocks", ht_blocks_label(details->blocks, false).text);
        ht_page_json_text(json, "remark", remark, HT_PAGE_NAME_BYTES);
        ht_auto_free char *saving = ht_saving_words(ranking, i);
        ht_page_json_text(json, "saving", saving, HT_PAGE_NAME_BYTES);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

// What is said of the largest lines, for each view. A large capture has it only for the view that leads.
static void write_details(struct ht_json *json, struct ht_labels *labels, const struct ht_findings *first) {
    ht_json_open(json, "details", '{');
    write_rows(json, labels, first);
    for (enum ht_view view = 0; labels->model->examines_views && view < HT_VIEW_MOMENT; view++) {
        struct ht_query query = first->query;
        if (view == query.selection.view || ht_view_lack(query.capture, view) ||
            (query.selection.pid && ht_view_is_sum(view)))
            continue;
        query.selection.view = view;
        query.has_chosen_view = true;
        HT_AUTO_FINDINGS struct ht_findings findings;
        ht_findings_init_with(&findings, &query, &first->answer.stacks, MOST_DESCRIBED);
        write_rows(json, labels, &findings);
    }
    ht_json_close(json, '}');
}

static void write_leak(struct ht_json *json, struct ht_labels *labels, const struct ht_site *site) {
    const struct ht_places *places = &labels->model->sides[HT_SIDE_NEW].stacks->places;
    ht_json_open(json, NULL, '{');
    ht_json_integer(json, "label", ht_label_of(labels, site->member, HT_BY_LINE));
    ht_json_integer(json, "caller", site->caller ? ht_label_of(labels, site->caller, HT_BY_LINE) : 0);
    ht_json_integer(json, "bytes", site->amount.tally.bytes);
    ht_json_string(json, "rate", ht_rate_label(site->bytes_per_second).text);
    ht_auto_free char *tag = site->tags.count ? ht_leak_tag_words(places->capture, site->tags.items) : NULL;
    ht_page_json_text(json, "tag", tag, HT_PAGE_NAME_BYTES);
    ht_json_integers(json, "history", site->history, HT_SITE_POINTS);
    ht_json_close(json, '}');
}

static void write_leaks(struct ht_json *json, struct ht_labels *labels, const struct ht_leaks *leaks) {
    HT_AUTO_NOTES ht_notes verdicts = ht_leak_verdicts(leaks), notes = {0};
    if (leaks->has_unexplained)
        ht_note(&notes, "%s", ht_unexplained_words(leaks));
    ht_note_leaks(&notes, leaks);
    ht_json_open(json, "leaks", '{');
    ht_page_json_notes(json, "verdicts", &verdicts);
    ht_page_json_notes(json, "notes", &notes);
    ht_json_boolean(json, "isAlarming", leaks->growing_count || leaks->has_unexplained);
    ht_json_integer(json, "count", (int64_t)leaks->growing_count);
    ht_json_open(json, "sites", '[');
    for (size_t i = 0; i < ht_min(leaks->growing_count, (size_t)HT_MOST_PAGE_LEAKS); i++)
        write_leak(json, labels, &leaks->sites.items[i]);
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}

void ht_page_write_findings(struct ht_json *json, struct ht_labels *labels, size_t scope) {
    const struct ht_page_model *model = labels->model;
    struct ht_query query = {model->query->capture, {.pid = model->pids.items[scope]}, model->query->frames};
    const struct ht_stacks *stacks = &model->sides[HT_SIDE_NEW].stacks[query.frames];
    HT_AUTO_FINDINGS struct ht_findings findings;
    ht_findings_init_with(&findings, &query, stacks, MOST_DESCRIBED);
    ht_json_open(json, "errors", '{');
    ht_json_integer(json, "peak", ht_amount_error(findings.overview.peak));
    ht_json_integer(json, "end", ht_amount_error(findings.overview.end));
    ht_json_integer(json, "allocated", ht_amount_error(findings.overview.allocated));
    ht_json_close(json, '}');
    ht_json_integer(json, "earlierBytes", findings.overview.earlier_bytes);
    ht_page_json_notes(json, "notes", &findings.notes);
    write_stages(json, &findings);
    write_details(json, labels, &findings);
    if (model->lead.may_take_peak && findings.overview.touched.is_fullest)
        ht_json_integer(json, "residentNs", findings.overview.peak_ns);
    query.selection.view = HT_VIEW_END;
    HT_AUTO_NOTES ht_notes at_end =
        ht_view_lack(query.capture, HT_VIEW_END) ? (ht_notes){0} : ht_notes_on_query(&query, stacks);
    ht_page_json_notes(json, "endNotes", &at_end);
    write_leaks(json, labels, &model->leaks[scope]);
}
