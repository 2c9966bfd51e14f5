#include "report/page/facts.h"

#include "base/clock.h"
#include "profile/overview.h"
#include "profile/resident.h"
#include "report/encoding/json.h"
#include "report/encoding/streams.h"
#include "report/page/findings.h"
#include "report/page/moments.h"
#include "report/wording.h"

enum { MOST_WARNINGS = 100 };

// Each explanation of resident memory is a pass over the RSS scans.
enum { MOST_EXPLANATIONS = 4000, RSS_SCANS_FOR_EXPLANATIONS = 20000000 };

static void write_names(struct ht_json *json, const char *key, const char *const *names, size_t count) {
    ht_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        ht_page_json_text(json, NULL, names[i], HT_PAGE_NAME_BYTES);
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

// The whole tree, or one process.
static void write_scope(struct ht_json *json, struct ht_labels *labels, const ht_ids *moments, size_t scope) {
    uint32_t pid = labels->model->pids.items[scope];
    const struct ht_capture *capture = labels->model->sides[HT_SIDE_NEW].capture;
    const struct ht_run *run = ht_capture_run(capture);
    const struct ht_selection selection = {.pid = pid};
    const struct ht_process *process = ht_selection_process(&selection, capture);
    ht_auto_free char *ending = ht_ending_words(process, run->complete);
    ht_json_open(json, NULL, '{');
    ht_json_integer(json, "pid", pid);
    ht_page_json_text(json, "command",
                      pid ? ht_short_command(capture, process) : ht_capture_string(capture, run->command),
                      pid ? HT_PAGE_NAME_BYTES : HT_PAGE_REMARK_BYTES);
    ht_json_string(json, "ending", ending);
    ht_auto_free char *short_ending = ht_short_ending(process);
    ht_json_string(json, "shortEnding", short_ending);
    ht_json_boolean(json, "hasFailed", ht_process_has_failed(process));
    ht_json_integer(json, "startNs", pid ? process->start_ns : 0);
    ht_json_integer(json, "endNs", pid && process->end_ns ? process->end_ns : run->duration_ns);
    HT_AUTO_PROFILE struct ht_profile peak;
    ht_profile_init(&peak, capture, &selection, HT_VIEW_PEAK);
    write_peak(json, &peak, &selection);
    if (ht_page_examines(labels->model, pid))
        ht_page_write_findings(json, labels, scope);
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
    ht_auto_free char *by = ht_format("%s%s%s", ht_grouping_names[query->by], query->tag_key ? ":" : "",
                                      query->tag_key ? query->tag_key : "");
    ht_json_string(json, "by", by);
    size_t tag_count = 0;
    while (selection->tags.pairs[tag_count])
        tag_count++;
    write_names(json, "tags", selection->tags.pairs, tag_count);
    ht_json_integer(json, "pid", selection->pid);
    ht_page_json_text(json, "thread", selection->thread ? selection->thread : "", HT_PAGE_NAME_BYTES);
    ht_json_integer_if(json, "at", ht_selection_is_moment(selection), selection->at_ns);
    ht_json_integer_if(json, "from", selection->has_window, selection->from_ns);
    ht_json_integer_if(
        json, "to", selection->has_window,
        ht_min(selection->to_ns, ht_max(ht_capture_run(query->capture)->duration_ns,
                                        ht_time_naming_tick(query->capture, query->capture->ticks.count - 1))));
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
    ht_page_json_text(json, "name", name, HT_PAGE_NAME_BYTES);
    ht_json_string(json, "level", ht_level_names[run->level]);
    ht_json_integer(json, "sampleBytes", run->sample_bytes);
    ht_json_integer(json, "startUnixMs", run->start_unix_ns / HT_MILLISECOND);
    ht_json_integer(json, "pid", capture->processes.items[run->first_process].pid);
    ht_json_integer(json, "processCount", ht_capture_process_count(capture));
    ht_json_integer(json, "peakResidentBytes", run->peak_resident_bytes);
    ht_json_integer(json, "limitBytes", run->cgroup_limit_bytes);
    ht_json_integer(json, "oomKills", run->cgroup_oom_kills);
    ht_json_boolean(json, "isComplete", run->complete);
    ht_json_boolean(json, "wasAttached", run->was_attached);
    ht_json_integer(json, "latestNs", ht_latest_time_ns(capture));
    ht_json_integer(json, "tickCount", (int64_t)capture->ticks.count - 1);
    ht_auto_free char *killings = ht_killings_words(capture);
    ht_page_json_text(json, "killings", killings, HT_PAGE_NAME_BYTES);
    write_lacks(json, capture);
    ht_json_integer(json, "warningCount", (int64_t)capture->warnings.count - 1);
    ht_json_open(json, "warnings", '[');
    for (size_t id = 1; id < ht_min(capture->warnings.count, MOST_WARNINGS + 1); id++)
        ht_page_json_text(json, NULL, ht_capture_string(capture, capture->warnings.items[id].text),
                          HT_PAGE_REMARK_BYTES);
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
    write_names(&json, "tasks", (const char *const *)model->tasks.texts.items, model->tasks.texts.count);
    write_names(&json, "tags", (const char *const *)model->tags.texts.items, model->tags.texts.count);
    write_names(&json, "tagSets", (const char *const *)model->tag_sets.texts.items, model->tag_sets.texts.count);
    write_names(&json, "threads", (const char *const *)model->threads.texts.items, model->threads.texts.count);
    ht_json_boolean(&json, "foldsThreads", model->folds_threads);
    write_names(&json, "allocators", ht_allocator_names, HT_ALLOCATOR_COUNT);
    write_names(&json, "parts", ht_part_words, HT_PART_COUNT);
    ht_json_open(&json, "scopes", '[');
    for (size_t scope = 0; scope < model->pids.count; scope++)
        write_scope(&json, labels, moments, scope);
    ht_json_close(&json, ']');
    ht_json_close(&json, '}');
    fclose(json.out);
}
