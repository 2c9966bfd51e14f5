// Gathers what the outputs of heaptide leaks show.
#include "report/leaks/report.h"
#include "profile/findings/findings.h"
#include "profile/short_names.h"
#include "report/blind_spots.h"

bool ht_leaks_settle(struct ht_query *query, bool has_chosen_view, struct ht_error *error) {
    struct ht_selection *selection = &query->selection;
    const char *lack = ht_view_lack(query->capture, HT_VIEW_END);
    if (lack)
        return ht_fail(error, "%s", lack);
    if (selection->view == HT_VIEW_PEAK && has_chosen_view) {
        HT_AUTO_PROFILE struct ht_profile peak;
        ht_profile_init(&peak, query->capture, selection, HT_VIEW_PEAK);
        selection->to_ns = peak.time_ns;
        selection->has_window = true;
    }
    if (ht_view_is_sum(selection->view))
        return ht_fail(error,
                       "leaks are in what stays live, so the view is end, peak or resident; heaptide summary "
                       "shows --view %s",
                       ht_view_names[selection->view]);
    return true;
}

static void note_sampling(struct ht_leak_report *report) {
    const struct ht_run *run = ht_capture_run(report->query->capture);
    const struct ht_profile *unfreed = &report->unfreed.profile;
    if (run->level && run->level != HT_LEVEL_EXACT && unfreed->stacks_error_bytes >= unfreed->total.tally.bytes / 10)
        ht_note(&report->notes,
                "with one sample per %s, small leaks go unseen or are misjudged: run "
                "with --exact to see every block",
                ht_size_label(run->sample_bytes).text);
}

static void note_diffuse_growth(ht_notes *notes, const struct ht_leaks *leaks) {
    if (leaks->diffuse_bytes_per_second > leaks->bytes_per_second / 4)
        ht_note(notes,
                "%s sites together grow by %s, though none does alone: --by file or "
                "--by package may show a leak that is spread over them",
                leaks->growing_count ? "the other" : "the", ht_rate_label(leaks->diffuse_bytes_per_second).text);
}

static void note_brevity(ht_notes *notes, const struct ht_leaks *leaks) {
    if (leaks->growing_count && ht_leaks_are_brief(leaks))
        ht_note(notes,
                "in only %s, a batch job that gathers its results, or a cache that is "
                "still filling, looks the same as a leak",
                ht_duration_label(leaks->to_ns - leaks->from_ns).text);
}

static void note_doubts(ht_notes *notes, const struct ht_leaks *leaks) {
    if (leaks->replacement_count)
        ht_note(notes,
                "%s gained blocks while resident memory did not follow, as in a full cache whose new entries replace "
                "those from before the attach",
                ht_counted((int64_t)leaks->replacement_count, "site").text);
    if (leaks->has_unsure_replacement)
        ht_note(notes, "an unsure site may be a full cache, whose new entries replace those from before the "
                       "attach: attach until those have all been replaced");
    else if (leaks->has_echo)
        ht_note(notes, "an unsure site may only have made the tuples, lists and dicts that Python recycled for "
                       "the growing one: --exact tells them apart, from Python 3.13");
    else if (leaks->unsure_count)
        ht_note(notes, "an unsure site rose, but this run cannot tell whether it leaks: record more work, for longer");
}

void ht_note_leaks(ht_notes *notes, const struct ht_leaks *leaks) {
    note_diffuse_growth(notes, leaks);
    note_brevity(notes, leaks);
    note_doubts(notes, leaks);
}

// The findings on the end, which the unfreed blocks are of. Sampling has a note of its own here, and the peak no part.
static void note_findings(struct ht_leak_report *report) {
    struct ht_query at_end = *report->query;
    at_end.selection.view = HT_VIEW_END;
    HT_AUTO_NOTES ht_notes found = ht_notes_on_query(&at_end, &report->stacks);
    ht_vector_each (note, &found)
        if (note->kind != HT_NOTE_SAMPLING && note->kind != HT_NOTE_UNTOUCHED)
            ht_note_of(&report->notes, note->kind, "%s", note->text);
}

void ht_leak_report_init(struct ht_leak_report *report, const struct ht_query *query,
                         const struct ht_suppressions *suppressions, size_t usual_rows) {
    *report = (struct ht_leak_report){query, suppressions, query->top_rows ? query->top_rows : usual_rows};
    const struct ht_stacks *stacks = &report->stacks;
    ht_stacks_init_for(&report->stacks, query);
    ht_auto_free uint32_t *patterns = ht_suppressions_match(suppressions, &stacks->places);
    ht_leaks_init(&report->leaks,
                  &(struct ht_leak_search){stacks, &query->selection, query->by, report->most_rows, patterns});
    ht_unfreed_init(&report->unfreed, stacks, &query->selection, patterns, suppressions->patterns.texts.count);
    report->unfreed_groups = ht_groups_of(&report->unfreed.profile, stacks, query->by, report->most_rows);
    report->unfreed_count = ht_min(report->most_rows, report->unfreed_groups.count);
    report->unfreed_origins =
        ht_unfreed_origins(&report->unfreed, stacks, query->by, report->unfreed_groups.items, report->unfreed_count);
    report->lost = ht_lost_of(stacks, &query->selection, patterns);
    note_findings(report);
    ht_note_leaks(&report->notes, &report->leaks);
    note_sampling(report);
}

void ht_leak_report_deinit(struct ht_leak_report *report) {
    ht_notes_free(&report->notes);
    for (size_t i = 0; i < report->unfreed_count; i++)
        ht_vector_free(&report->unfreed_origins[i].parts);
    ht_vector_free(&report->lost.lines);
    free(report->unfreed_origins);
    ht_vector_free(&report->unfreed_groups);
    ht_unfreed_deinit(&report->unfreed);
    ht_leaks_deinit(&report->leaks);
    ht_stacks_deinit(&report->stacks);
}

struct ht_label ht_rate_label(double bytes_per_second) {
    struct ht_label label;
    snprintf(label.text, sizeof label.text, "%.24s/min", ht_size_label(ht_whole(60 * bytes_per_second)).text);
    return label;
}

const char *ht_unexplained_words(const struct ht_leaks *leaks) {
    if (leaks->has_unsure_replacement)
        return "probably one of the unsure sites below, whose blocks may instead be replacing older ones";
    switch (leaks->unexplained_part) {
    case HT_PART_HEAP:
        return "live heap, spread over many lines: try --by file or --by package";
    case HT_PART_ALLOCATOR:
        return "the allocator's free space: the heap is fragmenting, or the allocator keeps what is freed";
    case HT_PART_ARENAS:
        return "Python's half-empty arenas: a few objects that stay keep each from being given back";
    case HT_PART_STACKS:
        return "thread stacks: threads that do not end, or are never joined";
    case HT_PART_SHARED:
        return "shared memory that is mapped, or filled, and never unmapped";
    default:
        return "memory that heaptide does not see being allocated, such as static data or that of raw system calls";
    }
}

char *ht_why_not_judged(const struct ht_leaks *leaks) {
    struct ht_label least = ht_duration_label(HT_LEAST_JUDGED_NS);
    if (leaks->is_work_too_short)
        return ht_format(
            "too short to judge what grows: that takes %s, and the processes that held the memory ran for less",
            least.text);
    return ht_format("too short to judge what grows: that takes %s and %d ticks, and this has %s and %zu", least.text,
                     HT_LEAST_JUDGED_TICKS, ht_duration_label(leaks->to_ns - leaks->from_ns).text, leaks->tick_count);
}

static char *why_nothing_grows(const struct ht_leaks *leaks) {
    struct ht_label time = ht_duration_label(leaks->to_ns - leaks->from_ns);
    if (!leaks->is_judged)
        return ht_why_not_judged(leaks);
    if (leaks->unsure_count)
        return ht_format("%s may be leaking, but %s is too little to tell",
                         ht_counted((int64_t)leaks->unsure_count, "site").text, time.text);
    if (leaks->diffuse_bytes_per_second > 0)
        return ht_copy_text("no one site leaks, but their sum grows");
    return ht_format("no leak shows in %s%s", time.text, leaks->has_worked ? "" : ", in which no work was done");
}

ht_notes ht_leak_verdicts(const struct ht_leaks *leaks) {
    ht_notes verdicts = {0};
    size_t count = leaks->growing_count;
    if (count)
        ht_note(&verdicts, "%s %s leaking %s", ht_counted((int64_t)count, "site").text, count == 1 ? "is" : "are",
                ht_rate_label(leaks->bytes_per_second - leaks->unexplained.bytes_per_second).text);
    if (leaks->has_unexplained)
        ht_note(&verdicts, "resident memory grows by %s%s that no site explains", count ? "another " : "",
                ht_rate_label(leaks->unexplained.bytes_per_second).text);
    if (!verdicts.count)
        ht_vector_push(&verdicts, (struct ht_note){HT_NOTE_OTHER, why_nothing_grows(leaks)});
    return verdicts;
}

char *ht_leak_tag_words(const struct ht_capture *capture, const struct ht_leak_tag *tag) {
    const char *marker = ht_frame_marker(capture, tag->frame);
    ht_auto_free char *pair = ht_tag_pair(marker), *key = ht_tag_key(marker);
    ht_auto_free char *each = ht_format("%s %s, ", ht_size_label(ht_whole(tag->bytes_per_entry)).text,
                                        strcmp(key, "route") == 0 ? "a request" : "each time");
    return ht_format("%s leaks %s%s", pair, tag->bytes_per_entry >= 1 ? each : "",
                     ht_rate_label(tag->bytes_per_second).text);
}

char *ht_site_name(const struct ht_leak_report *report, const struct ht_site *site) {
    const struct ht_places *places = &report->stacks.places;
    ht_auto_free char *name = ht_group_name(places, report->query->by, site->member);
    ht_auto_free char *caller = site->caller ? ht_line_name(places, ht_place_at(places, site->caller)) : NULL;
    return ht_format("%s%s%s", name, caller ? ", from " : "", caller ? caller : "");
}

static bool parse_period(char *text, int64_t *ns, struct ht_error *error) {
    static const char *const words[][2] = {
        {"second", "s"}, {"minute", "min"}, {"hour", "h"}, {"hr", "h"}, {"day", "d"}};
    const char *period = ht_trimmed(text);
    for (size_t i = 0; i < HT_COUNT(words); i++)
        period = strcasecmp(period, words[i][0]) == 0 ? words[i][1] : period;
    ht_auto_free char *one = ht_format("%s%s", strchr("0123456789.", *period) ? "" : "1", period);
    return ht_parse_duration(one, ns, error) && *ns > 0;
}

bool ht_leak_limit_parse(struct ht_leak_limit *limit, const char *text, struct ht_error *error) {
    *limit = (struct ht_leak_limit){text};
    if (!text)
        return true;
    ht_auto_free char *copy = ht_copy_text(text);
    char *period = copy, *size = ht_trimmed(strsep(&period, "/"));
    if (ht_parse_size(size, &limit->bytes, error) && (!period || parse_period(period, &limit->per_ns, error)))
        return true;
    return ht_fail(error, "--fail-above: '%s' is neither a rate, such as 1MiB/min, nor a size, such as 64KiB", text);
}

bool ht_leak_limit_check(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                         struct ht_error *error) {
    double rate = report->leaks.bytes_per_second;
    int64_t bytes = report->unfreed.profile.total.tally.bytes;
    if (limit->per_ns && rate * ht_seconds(limit->per_ns) > (double)limit->bytes) {
        bool is_site_fastest = report->leaks.growing_count && report->leaks.sites.items->bytes_per_second >=
                                                                  report->leaks.unexplained.bytes_per_second;
        ht_auto_free char *name = is_site_fastest ? ht_site_name(report, report->leaks.sites.items)
                                                  : ht_copy_text("resident memory that no site explains");
        return ht_fail(error, "the leaks grow by %s, which is above %s; the fastest is %s", ht_rate_label(rate).text,
                       limit->text, name);
    }
    if (limit->per_ns || bytes <= (int64_t)limit->bytes || !report->unfreed_count)
        return true;
    ht_auto_free char *name =
        ht_group_name(&report->stacks.places, report->query->by, report->unfreed_groups.items[0].member);
    return ht_fail(error, "%s was not freed, which is above %s; the most is at %s", ht_size_label(bytes).text,
                   limit->text, name);
}

static bool can_judge_rate(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                           struct ht_error *error) {
    const struct ht_capture *capture = report->query->capture;
    const struct ht_leaks *leaks = &report->leaks;
    double allowed = (double)limit->bytes / ht_seconds(limit->per_ns);
    if (!leaks->is_judged) {
        ht_auto_free char *reason = ht_why_not_judged(leaks);
        return ht_fail(error, "%s", reason);
    }
    if (ht_capture_run(capture)->was_attached && !leaks->has_worked)
        return ht_fail(error, "the process did no work while it was recorded");
    if (leaks->unsure_count && leaks->bytes_per_second + leaks->unsure_bytes_per_second > allowed)
        return ht_fail(error, "the unsure sites rose by %s or more, and may be leaks; record for longer",
                       ht_rate_label(leaks->unsure_bytes_per_second).text);
    if (leaks->bytes_per_second + leaks->diffuse_bytes_per_second > allowed)
        return ht_fail(error,
                       "many small sites together grow by %s, and may be one leak; try --by file or --by package",
                       ht_rate_label(leaks->diffuse_bytes_per_second).text);
    if (ht_capture_run(capture)->level != HT_LEVEL_EXACT &&
        4 * allowed * ht_seconds(leaks->to_ns - leaks->from_ns) < (double)ht_capture_run(capture)->sample_bytes)
        return ht_fail(error, "so slow a leak would not be sampled in %s; record for longer, or with --exact",
                       ht_duration_label(leaks->to_ns - leaks->from_ns).text);
    return true;
}

bool ht_leak_limit_can_judge(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                             struct ht_error *error) {
    const struct ht_query *query = report->query;
    const struct ht_run *run = ht_capture_run(query->capture);
    bool can_judge = ht_check_nothing_unseen(query->capture, &query->selection, error);
    if (can_judge && limit->per_ns)
        can_judge = can_judge_rate(limit, report, error);
    else if (can_judge && run->level == HT_LEVEL_SAMPLE && (int64_t)(limit->bytes / 4) < run->sample_bytes)
        can_judge = ht_fail(error, "that is too fine for a sampled capture; record with --exact");
    return can_judge || ht_fail_while(error, "cannot judge --fail-above %s", limit->text);
}
