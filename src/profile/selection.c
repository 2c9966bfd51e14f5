#include "profile/selection.h"

#include <stdio.h>

enum { MOST_NAMED = 12 };

const char *const ht_view_names[HT_VIEW_COUNT] = {"peak", "end",  "allocated", "temporary", "resident",
                                                  "cpu",  "wall", "moment",    "native-cpu"};

// A capture that was cut before its first commit has the level 0.
const char *const ht_level_names[HT_LEVEL_COUNT + 1] = {"sample", [HT_LEVEL_SAMPLE] = "sample",
                                                        [HT_LEVEL_EXACT] = "exact", [HT_LEVEL_COUNT] = "count"};

const char *const ht_allocator_names[HT_ALLOCATOR_COUNT] = {"malloc",        "mapping", "python_raw", "python_mem",
                                                            "python_object", "pool",    "built_in"};

const struct ht_choices ht_view_choices = {ht_view_names, HT_VIEW_MOMENT};
const struct ht_choices ht_level_choices = {ht_level_names + HT_LEVEL_SAMPLE, HT_LEVEL_COUNT};

const char *ht_view_lack(const struct ht_capture *capture, enum ht_view view) {
    const struct ht_run *run = ht_capture_run(capture);
    // Until its first commit, a capture does not say what is being recorded.
    if (!run->level && view != HT_VIEW_PEAK && view != HT_VIEW_END && view != HT_VIEW_ALLOCATED &&
        view != HT_VIEW_MOMENT)
        return "this capture holds nothing: it has only begun, or was cut short";
    if (view == HT_VIEW_WALL && !run->has_wall)
        return "this capture has no wall time; record with --wall";
    if (ht_view_is_time(view))
        return run->cpu_rate ? NULL : "this capture has no CPU time; record with --cpu";
    if (run->lacks_memory)
        return "this capture has only time; record without --no-memory to see memory";
    if (view == HT_VIEW_TEMPORARY && !run->has_details)
        return "this capture has no temporary blocks, which older versions of heaptide did not count; record again";
    if (view == HT_VIEW_RESIDENT && !run->has_details)
        return "this capture has no resident pages, which older versions of heaptide did not count; record again";
    if (view == HT_VIEW_RESIDENT && (capture->cut.has_lost_ticks || capture->cut.has_lost_steps))
        return "this capture has no resident pages, since its file is cut short";
    return NULL;
}

bool ht_selection_set_times(struct ht_selection *selection, struct ht_given_time at, struct ht_given_time from,
                            struct ht_given_time to, struct ht_error *error) {
    enum ht_view view = selection->view;
    selection->has_window = from.ns >= 0 || to.ns >= 0;
    selection->from_ns = ht_max(from.ns, 0);
    selection->to_ns = to.ns >= 0 ? to.ns : INT64_MAX;
    if (selection->from_ns > selection->to_ns)
        return ht_fail(error, "%s is after %s", from.name, to.name);
    if (at.ns < 0)
        return true;
    if (selection->has_window)
        return ht_fail(error, "%s is one moment, and does not go with %s or %s", at.name, from.name, to.name);
    if (ht_view_is_sum(view))
        return ht_fail(error, "%s shows what was live; for %s until then, use %s", at.name,
                       ht_view_is_time(view) ? "the time that was spent" : "what was allocated", to.name);
    selection->view = view == HT_VIEW_RESIDENT ? view : HT_VIEW_MOMENT;
    selection->at_ns = view == HT_VIEW_RESIDENT ? ht_max(at.ns, 1) : at.ns;
    return true;
}

const struct ht_process *ht_selection_process(const struct ht_selection *selection, const struct ht_capture *capture) {
    size_t id = ht_capture_run(capture)->first_process;
    if (selection->pid) {
        id = capture->processes.count - 1;
        while (id && capture->processes.items[id].pid != selection->pid)
            id--;
    }
    return &capture->processes.items[id];
}

struct ht_time_window ht_selection_period(const struct ht_selection *selection, const struct ht_capture *capture) {
    struct ht_time_window period = {0, ht_capture_run(capture)->duration_ns};
    if (selection->pid) {
        const struct ht_process *process = ht_selection_process(selection, capture);
        period = (struct ht_time_window){process->start_ns, process->end_ns ? process->end_ns : period.to_ns};
    }
    struct ht_time_window window = ht_selection_window(selection);
    period.from_ns = ht_max(ht_max(period.from_ns, window.from_ns), 0);
    period.to_ns = ht_max(ht_min(period.to_ns, window.to_ns), period.from_ns);
    return period;
}

int64_t ht_selection_lifetime(const struct ht_selection *selection, const struct ht_capture *capture) {
    struct ht_time_window period = ht_selection_period(&(struct ht_selection){.pid = selection->pid}, capture);
    return period.to_ns - period.from_ns;
}

bool *ht_selection_rows(const struct ht_selection *selection, const struct ht_capture *capture) {
    ht_auto_free bool *has_thread = ht_new(bool, capture->threads.count);
    for (size_t thread = 0; thread < capture->threads.count; thread++)
        has_thread[thread] = !selection->thread || strcmp(ht_thread_name(capture, thread), selection->thread) == 0;
    ht_auto_free bool *has_tags = *selection->tags.pairs ? ht_tag_filter_nodes(&selection->tags, capture) : NULL;
    bool *is_selected = ht_new(bool, capture->rows.count);
    for (size_t id = 0; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        is_selected[id] = has_thread[row->thread] && ht_selection_has_image(selection, capture, row->image) &&
                          (!has_tags || has_tags[row->node]);
    }
    return is_selected;
}

static int alphabetically(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ht_texts ht_selection_thread_names(const struct ht_selection *selection, const struct ht_capture *capture) {
    ht_auto_free bool *has_rows = ht_new(bool, capture->threads.count);
    ht_vector_each (row, &capture->rows)
        has_rows[row->thread] |= ht_selection_has_image(selection, capture, row->image);
    HT_AUTO_DICTIONARY struct ht_dictionary seen = {0};
    ht_texts names = {0};
    for (size_t thread = 1; thread < capture->threads.count; thread++)
        if (has_rows[thread] && ht_dictionary_add(&seen, ht_thread_name(capture, thread)) > names.count)
            ht_vector_push(&names, ht_thread_name(capture, thread));
    ht_vector_sort(&names, alphabetically);
    return names;
}

ht_texts ht_tag_names(const struct ht_capture *capture, bool are_keys, struct ht_dictionary *seen) {
    ht_texts names = {0};
    for (uint32_t frame = 1; frame < capture->frames.count; frame++) {
        const char *marker = ht_frame_marker(capture, frame);
        if (!ht_marker_key_length(marker))
            continue;
        ht_auto_free char *name = are_keys ? ht_tag_key(marker) : ht_tag_pair(marker);
        uint32_t id = ht_dictionary_add(seen, name);
        if (id > names.count)
            ht_vector_push(&names, ht_dictionary_text(seen, id));
    }
    ht_vector_sort(&names, alphabetically);
    return names;
}

// `known` has the first MOST_NAMED of `count` names.
static bool fail_naming(struct ht_error *error, const char *wanted, const char *const *known, size_t count) {
    char list[MOST_NAMED * 64] = "none";
    size_t length = 0;
    for (size_t i = 0; i < ht_min(count, MOST_NAMED); i++)
        length += (size_t)sprintf(list + length, "%s%.56s", i ? ", " : "", known[i]);
    if (count > MOST_NAMED)
        sprintf(list + length, " and %zu more", count - MOST_NAMED);
    return ht_fail(error, "no %.100s was recorded; there %s %s", wanted, count > 1 ? "are" : "is", list);
}

static bool check_process(const struct ht_selection *selection, const struct ht_capture *capture,
                          struct ht_error *error) {
    if (!selection->pid || ht_selection_process(selection, capture)->pid)
        return true;
    if (ht_capture_has_folds(capture))
        return ht_fail(error,
                       "process %u was not recorded, or has been folded with others; summary --by process lists those "
                       "that are apart",
                       selection->pid);
    size_t count = capture->processes.count - 1;
    char pids[MOST_NAMED][sizeof "4294967295"];
    const char *known[MOST_NAMED];
    for (size_t i = 0; i < ht_min(count, MOST_NAMED); i++) {
        sprintf(pids[i], "%u", capture->processes.items[i + 1].pid);
        known[i] = pids[i];
    }
    ht_auto_free char *wanted = ht_format("process %u", selection->pid);
    return fail_naming(error, wanted, known, count);
}

static bool check_thread(const struct ht_selection *selection, const struct ht_capture *capture,
                         struct ht_error *error) {
    if (!selection->thread)
        return true;
    ht_auto_vector ht_texts known = ht_selection_thread_names(selection, capture);
    ht_vector_each (name, &known)
        if (strcmp(*name, selection->thread) == 0)
            return true;
    ht_auto_free char *wanted = ht_format("thread named '%s'", selection->thread);
    return fail_naming(error, wanted, known.items, known.count);
}

static bool check_tag(const struct ht_capture *capture, const char *name, bool is_key, struct ht_error *error) {
    HT_AUTO_DICTIONARY struct ht_dictionary seen = {0};
    ht_auto_vector ht_texts known = ht_tag_names(capture, is_key, &seen);
    if (!known.count)
        return ht_fail(error, "this capture has no tags; the program sets them, as with heaptide.tag or heaptide.asgi");
    ht_vector_each (each, &known)
        if (!name || strcmp(*each, name) == 0)
            return true;
    ht_auto_free char *wanted = ht_format("tag %s'%s'", is_key ? "with the key " : "", name);
    return fail_naming(error, wanted, known.items, known.count);
}

bool ht_check_tag_key(const struct ht_capture *capture, const char *key, struct ht_error *error) {
    return check_tag(capture, key, true, error);
}

int64_t ht_latest_time_ns(const struct ht_capture *capture) {
    int64_t end_ns =
        ht_max(ht_max(ht_capture_run(capture)->duration_ns, ht_tick_ns(capture, capture->ticks.count - 1)), 0);
    return ht_plus(end_ns, end_ns / 100);
}

int64_t ht_time_naming_tick(const struct ht_capture *capture, size_t tick) {
    int64_t time_ns = ht_tick_ns(capture, tick);
    int64_t last_ns =
        tick + 1 < capture->ticks.count ? ht_minus(ht_tick_ns(capture, tick + 1), 1) : ht_latest_time_ns(capture);
    // Three digits are shown in any case.
    int64_t unit_ns = 1;
    while (unit_ns <= time_ns / 1000)
        unit_ns *= 10;
    for (; unit_ns > 1; unit_ns /= 10) {
        int64_t rounded_ns = ht_plus(time_ns, unit_ns - 1) / unit_ns * unit_ns;
        if (rounded_ns <= last_ns)
            return rounded_ns;
    }
    return time_ns;
}

static bool check_time(const struct ht_selection *selection, const struct ht_capture *capture, struct ht_error *error) {
    int64_t start_ns = ht_selection_is_moment(selection) ? selection->at_ns : selection->from_ns;
    int64_t duration_ns = ht_capture_run(capture)->duration_ns;
    if (start_ns > ht_latest_time_ns(capture))
        return ht_fail(error, "%s is after the end of the capture, which lasts %s", ht_duration_label(start_ns).text,
                       ht_duration_label(duration_ns).text);
    return true;
}

// All that a cut took from the timeline lies in one last tick, so no moment before that one can be told.
static bool check_cut(const struct ht_selection *selection, const struct ht_capture *capture, struct ht_error *error) {
    const struct ht_cut *cut = &capture->cut;
    bool has_steps = false;
    for (uint32_t series = 0; series < HT_SERIES_COUNT; series++)
        has_steps |= ht_view_has_series(selection->view, series);
    int64_t duration_ns = ht_capture_run(capture)->duration_ns;
    int64_t whole_ns = cut->has_lost_ticks ? cut->ticks_ns : duration_ns;
    if (has_steps && cut->has_lost_steps)
        whole_ns = ht_min(whole_ns, cut->steps_ns);
    struct ht_time_window window = ht_selection_window(selection);
    const int64_t times_ns[] = {selection->at_ns, window.from_ns, window.to_ns};
    for (size_t i = 0; i < HT_COUNT(times_ns); i++)
        if (times_ns[i] > whole_ns && times_ns[i] < duration_ns)
            return ht_fail(error, "nothing is known of %s: the file is cut short, and its timeline after %s is lost",
                           ht_duration_label(times_ns[i]).text, ht_duration_label(whole_ns).text);
    return true;
}

bool ht_selection_check(const struct ht_selection *selection, const struct ht_capture *capture,
                        struct ht_error *error) {
    const char *lack = ht_view_lack(capture, selection->view);
    if (lack)
        return ht_fail(error, "%s", lack);
    for (const char *const *pair = selection->tags.pairs; *pair; pair++)
        if (!check_tag(capture, *pair, false, error))
            return false;
    return check_process(selection, capture, error) && check_thread(selection, capture, error) &&
           check_time(selection, capture, error) && check_cut(selection, capture, error);
}
