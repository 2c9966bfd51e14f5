#include "report/page/facts.h"

#include "base/clock.h"
#include "profile/findings/findings.h"
#include "profile/leaks/leaks.h"
#include "profile/overview.h"
#include "profile/resident.h"
#include "profile/tasks.h"
#include "report/encoding/json.h"
#include "report/encoding/streams.h"
#include "report/page/moments.h"
#include "report/wording.h"

enum { LONGEST_NAME = 200, LONGEST_REMARK = 2000, MOST_WARNINGS = 100, MOST_LEAKS = 3 };

// Each explanation of resident memory is a pass over the RSS scans.
enum { MOST_EXPLANATIONS = 4000, RSS_SCANS_FOR_EXPLANATIONS = 20000000 };

static void write_text(struct ht_json *json, const char *key, const char *text, size_t most_bytes) {
    ht_auto_free char *printable = ht_page_text(text, most_bytes);
    ht_json_string(json, key, printable);
}

static void write_names(struct ht_json *json, const char *key, const char *const *names, size_t count) {
    ht_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        write_text(json, NULL, names[i], LONGEST_NAME);
    ht_json_close(json, ']');
}

static void write_explanation(struct ht_json *json, const char *key, struct ht_explanation explanation) {
    if (!explanation.is_known)
        return;
    ht_json_open(json, key, '{');
    ht_json_integer(json, "timeNs", explanation.time_ns);
    ht_json_integer(json, "bytes", explanation.resident_bytes);
    ht_json_integer(json, "fullness", explanation.fullness);
    ht_json_integer(json, "untouchedBytes", explanation.untouched_bytes);
    ht_json_integers(json, "parts", explanation.parts, HT_PART_COUNT);
    ht_json_close(json, '}');
}

static void write_explanations(struct ht_json *json, const struct ht_page_model *model, const ht_ids *moments,
                               const struct ht_selection *selection) {
    const struct ht_capture *capture = model->sides[HT_SIDE_NEW].capture;
    ht_auto_vector HT_VECTOR(int64_t) times = {0};
    ht_vector_each (scan, &capture->scans)
        if (scan->image && ht_selection_has_image(selection, capture, scan->image) &&
            (!times.count || times.items[times.count - 1] != scan->time_ns) &&
            ht_moments_have(moments, capture, scan->time_ns))
            ht_vector_push(&times, scan->time_ns);
    // The whole tree has as many as all the processes together.
    size_t most =
        ht_min(RSS_SCANS_FOR_EXPLANATIONS / (capture->scans.count + capture->images.count), MOST_EXPLANATIONS) / 2;
    size_t stride = times.count / ht_max(selection->pid ? most / model->pids.count : most, 1) + 1;
    int64_t fullest_ns = ht_resident_moment(capture, selection);
    write_explanation(json, "fullest", ht_explain_resident(capture, selection, fullest_ns));
    ht_json_open(json, "explanations", '[');
    for (size_t i = 0; i < times.count; i++)
        if (i % stride == 0 || i + 1 == times.count || times.items[i] == fullest_ns)
            write_explanation(json, NULL, ht_explain_resident(capture, selection, times.items[i]));
    ht_json_close(json, ']');
}

static void write_sizes(struct ht_json *json, const struct ht_capture *capture, const struct ht_selection *selection) {
    struct ht_sizes sizes = ht_sizes_of(capture, selection);
    ht_json_open(json, "sizes", '[');
    for (size_t power = 0; power < HT_SIZE_POWERS; power++) {
        if (ht_tally_is_zero(sizes.bins[power]))
            continue;
        ht_json_open(json, NULL, '{');
        ht_json_integer(json, "power", (int64_t)power);
        ht_json_integer(json, "bytes", sizes.bins[power].bytes);
        ht_json_integer(json, "count", ht_block_count(sizes.bins[power]));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_peak(struct ht_json *json, const struct ht_profile *peak, const struct ht_selection *selection) {
    ht_json_integer(json, "peakBytes", peak->total.tally.bytes);
    ht_json_integer(json, "peakNs", peak->time_ns);
    ht_json_integer(json, "peakResidentBytes",
                    selection->pid ? ht_selection_process(selection, peak->capture)->peak_resident_bytes
                                   : ht_capture_run(peak->capture)->peak_resident_bytes);
}

static void write_notes(struct ht_json *json, const char *key, const ht_notes *notes) {
    ht_json_open(json, key, '[');
    ht_vector_each (note, notes)
        write_text(json, NULL, note->text, LONGEST_REMARK);
    ht_json_close(json, ']');
}

static void write_stages(struct ht_json *json, const struct ht_findings *findings) {
    ht_json_open(json, "stages", '[');
    for (size_t i = 0; i < findings->ranking.stage_count; i++) {
        const struct ht_high *stage = &findings->ranking.stages[i];
        ht_auto_free char *name = ht_stage_name(findings, stage);
        ht_json_open(json, NULL, '{');
        write_text(json, "name", name, LONGEST_NAME);
        ht_json_integer(json, "timeNs", stage->time_ns);
        ht_json_integer(json, "bytes", stage->bytes);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

// The findings are those of the summary's first look at the scope.
static void write_findings(struct ht_json *json, const struct ht_page_model *model, uint32_t pid) {
    struct ht_query query = {model->query->capture, {.pid = pid, .tags = model->lead.tags}, model->query->frames};
    const struct ht_stacks *stacks = &model->sides[HT_SIDE_NEW].stacks[query.frames];
    HT_AUTO_FINDINGS struct ht_findings findings;
    ht_findings_init_with(&findings, &query, stacks, 1);
    ht_json_open(json, "errors", '{');
    ht_json_integer(json, "peak", ht_amount_error(findings.overview.peak));
    ht_json_integer(json, "end", ht_amount_error(findings.overview.end));
    ht_json_integer(json, "allocated", ht_amount_error(findings.overview.allocated));
    ht_json_close(json, '}');
    write_notes(json, "notes", &findings.notes);
    write_stages(json, &findings);
    if (model->lead.may_take_peak && findings.overview.touched.is_fullest)
        ht_json_integer(json, "residentNs", findings.overview.peak_ns);
    query.selection.view = HT_VIEW_END;
    HT_AUTO_NOTES ht_notes at_end =
        ht_view_lack(query.capture, HT_VIEW_END) ? (ht_notes){0} : ht_notes_on_query(&query, stacks);
    write_notes(json, "endNotes", &at_end);
}

static void write_leak(struct ht_json *json, struct ht_labels *labels, const struct ht_site *site) {
    ht_json_open(json, NULL, '{');
    ht_json_integer(json, "label", ht_label_of(labels, site->member, HT_BY_LINE));
    ht_json_integer(json, "caller", site->caller ? ht_label_of(labels, site->caller, HT_BY_LINE) : 0);
    ht_json_integer(json, "bytes", site->amount.tally.bytes);
    ht_json_integer(json, "bytesPerMinute", ht_whole(60 * site->bytes_per_second));
    ht_json_integers(json, "history", site->history, HT_SITE_POINTS);
    ht_json_close(json, '}');
}

static void write_leaks(struct ht_json *json, struct ht_labels *labels, const struct ht_selection *selection) {
    const struct ht_stacks *stacks = &labels->model->sides[HT_SIDE_NEW].stacks[labels->model->query->frames];
    HT_AUTO_LEAKS struct ht_leaks leaks;
    ht_leaks_init(&leaks, &(struct ht_leak_search){stacks, selection, HT_BY_LINE});
    ht_json_open(json, "leaks", '{');
    ht_json_boolean(json, "isJudged", leaks.is_judged);
    ht_json_boolean(json, "isBrief", ht_leaks_are_brief(&leaks));
    ht_json_integer(json, "count", (int64_t)leaks.growing_count);
    ht_json_integer(json, "bytesPerMinute",
                    ht_whole(60 * (leaks.bytes_per_second - leaks.unexplained.bytes_per_second)));
    ht_json_integer(json, "unexplainedBytesPerMinute", ht_whole(60 * leaks.unexplained.bytes_per_second));
    ht_json_integer(json, "unsureCount", (int64_t)leaks.unsure_count);
    ht_json_open(json, "sites", '[');
    for (size_t i = 0; i < ht_min(leaks.growing_count, MOST_LEAKS); i++)
        write_leak(json, labels, &leaks.sites.items[i]);
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}

// The whole tree, or one process.
static void write_scope(struct ht_json *json, struct ht_labels *labels, const ht_ids *moments, uint32_t pid) {
    const struct ht_capture *capture = labels->model->sides[HT_SIDE_NEW].capture;
    const struct ht_run *run = ht_capture_run(capture);
    const struct ht_selection selection = {.pid = pid, .tags = labels->model->lead.tags};
    const struct ht_process *process = ht_selection_process(&selection, capture);
    ht_auto_free char *ending = ht_ending_words(process, run->complete);
    ht_json_open(json, NULL, '{');
    ht_json_integer(json, "pid", pid);
    write_text(json, "command", pid ? ht_short_command(capture, process) : ht_capture_string(capture, run->command),
               pid ? LONGEST_NAME : LONGEST_REMARK);
    ht_json_string(json, "ending", ending);
    ht_json_boolean(json, "hasFailed", ht_process_has_failed(process));
    ht_json_integer(json, "startNs", pid ? process->start_ns : 0);
    ht_json_integer(json, "endNs", pid && process->end_ns ? process->end_ns : run->duration_ns);
    HT_AUTO_PROFILE struct ht_profile peak;
    ht_profile_init(&peak, capture, &selection, HT_VIEW_PEAK);
    write_peak(json, &peak, &selection);
    if (!pid || labels->model->examines_processes || pid == labels->model->query->selection.pid) {
        write_findings(json, labels->model, pid);
        write_leaks(json, labels, &selection);
    }
    write_explanations(json, labels->model, moments, &selection);
    write_sizes(json, capture, &selection);
    ht_json_close(json, '}');
}

// As in the URL's fragment.
static void write_first_state(struct ht_json *json, const struct ht_page_model *model) {
    const struct ht_query *query = model->query;
    const struct ht_selection *selection = &query->selection;
    enum ht_view view = model->lead.view;
    ht_json_open(json, "first", '{');
    ht_json_string(json, "view", ht_view_names[view == HT_VIEW_MOMENT ? HT_VIEW_PEAK : view]);
    ht_json_string(json, "frames", ht_frames_names[query->frames]);
    ht_json_string(json, "by", ht_grouping_names[query->by]);
    ht_json_integer(json, "pid", selection->pid);
    write_text(json, "thread", selection->thread ? selection->thread : "", LONGEST_NAME);
    ht_json_integer_if(json, "at", ht_selection_is_moment(selection), selection->at_ns);
    ht_json_integer_if(json, "from", selection->has_window, selection->from_ns);
    ht_json_integer_if(json, "to", selection->has_window,
                       ht_min(selection->to_ns, ht_capture_run(query->capture)->duration_ns));
    ht_json_close(json, '}');
}

// For each view, what the capture lacks to show it.
static void write_lacks(struct ht_json *json, const struct ht_capture *capture) {
    ht_json_open(json, "lacks", '{');
    for (enum ht_view view = 0; view < HT_VIEW_COUNT; view++)
        if (ht_view_lack(capture, view))
            ht_json_string(json, ht_view_names[view], ht_view_lack(capture, view));
    ht_json_close(json, '}');
}

static void write_run(struct ht_json *json, const char *key, const struct ht_capture *capture, const char *name) {
    const struct ht_run *run = ht_capture_run(capture);
    ht_json_open(json, key, '{');
    write_text(json, "name", name, LONGEST_NAME);
    ht_json_string(json, "level", ht_level_names[run->level]);
    ht_json_integer(json, "sampleBytes", run->sample_bytes);
    ht_json_integer(json, "startUnixMs", run->start_unix_ns / HT_MILLISECOND);
    ht_json_integer(json, "pid", capture->processes.items[run->first_process].pid);
    ht_json_integer(json, "processCount", ht_capture_process_count(capture));
    ht_json_integer(json, "peakResidentBytes", run->peak_resident_bytes);
    ht_json_integer(json, "limitBytes", run->cgroup_limit_bytes);
    ht_json_integer(json, "oomKills", run->cgroup_oom_kills);
    ht_json_boolean(json, "isComplete", run->complete);
    write_lacks(json, capture);
    ht_json_integer(json, "warningCount", (int64_t)capture->warnings.count - 1);
    ht_json_open(json, "warnings", '[');
    for (size_t id = 1; id < ht_min(capture->warnings.count, MOST_WARNINGS + 1); id++)
        write_text(json, NULL, ht_capture_string(capture, capture->warnings.items[id].text), LONGEST_REMARK);
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}

void ht_page_write_facts(const struct ht_page_request *request, struct ht_labels *labels, const ht_ids *moments,
                         ht_bundle *bundle) {
    const struct ht_page_model *model = labels->model;
    struct ht_json json = {ht_stream_into(&ht_bundle_add(bundle, "facts")->bytes)};
    ht_json_open(&json, NULL, '{');
    ht_json_string(&json, "version", HT_VERSION);
    write_run(&json, "run", request->query->capture, request->name);
    if (request->base)
        write_run(&json, "base", request->base, request->base_name);
    write_first_state(&json, model);
    ht_auto_free char *tags = ht_tag_filter_text(&model->lead.tags);
    write_text(&json, "tags", tags, LONGEST_REMARK);
    ht_json_boolean(&json, "hasTasks", ht_capture_has_tasks(request->query->capture));
    ht_json_boolean(&json, "hasTags", ht_capture_has_tags(request->query->capture));
    write_names(&json, "threads", (const char *const *)model->threads.texts.items, model->threads.texts.count);
    write_names(&json, "allocators", ht_allocator_names, HT_ALLOCATOR_COUNT);
    write_names(&json, "parts", ht_part_words, HT_PART_COUNT);
    ht_json_open(&json, "scopes", '[');
    ht_vector_each (pid, &model->pids)
        write_scope(&json, labels, moments, *pid);
    ht_json_close(&json, ']');
    ht_json_close(&json, '}');
    fclose(json.out);
}
