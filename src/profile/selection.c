#include "profile/selection.h"

#include <stdio.h>

#include "base/units.h"
#include "profile/dictionary.h"

enum { MOST_NAMED = 12 };

const char *const ht_view_names[HT_VIEW_COUNT] = {"peak", "end", "allocated", "moment"};

static const char *thread_name(const struct ht_capture *capture, size_t thread) {
    return ht_capture_string(capture, capture->threads.items[thread].name);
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

bool *ht_selection_threads(const struct ht_selection *selection, const struct ht_capture *capture) {
    bool *is_selected = ht_new(bool, capture->threads.count);
    for (size_t thread = 0; thread < capture->threads.count; thread++)
        is_selected[thread] = !selection->thread || strcmp(thread_name(capture, thread), selection->thread) == 0;
    return is_selected;
}

static bool fail_naming(struct ht_error *error, const char *kind, const char *wanted,
                        const struct ht_dictionary *known) {
    char list[MOST_NAMED * 64] = "none";
    size_t named = ht_min(known->texts.count, MOST_NAMED), length = 0;
    for (size_t i = 0; i < named; i++)
        length += (size_t)sprintf(list + length, "%s%.56s", i ? ", " : "", known->texts.items[i]);
    if (named < known->texts.count)
        sprintf(list + length, " and %zu more", known->texts.count - named);
    return ht_fail(error, "no %s %.100s was recorded; there %s %s", kind, wanted, named > 1 ? "are" : "is", list);
}

static bool check_process(const struct ht_selection *selection, const struct ht_capture *capture,
                          struct ht_error *error) {
    if (!selection->pid || ht_selection_process(selection, capture)->pid)
        return true;
    HT_AUTO_DICTIONARY struct ht_dictionary known = {0};
    for (size_t id = 1; id < capture->processes.count; id++) {
        ht_auto_free char *pid = ht_format("%u", capture->processes.items[id].pid);
        ht_dictionary_add(&known, pid);
    }
    ht_auto_free char *wanted = ht_format("%u", selection->pid);
    return fail_naming(error, "process", wanted, &known);
}

static bool check_thread(const struct ht_selection *selection, const struct ht_capture *capture,
                         struct ht_error *error) {
    if (!selection->thread)
        return true;
    HT_AUTO_DICTIONARY struct ht_dictionary known = {0};
    ht_auto_free bool *is_seen = ht_new(bool, capture->threads.count);
    ht_vector_each (row, &capture->rows) {
        if (is_seen[row->thread] || !ht_selection_has_image(selection, capture, row->image))
            continue;
        if (strcmp(thread_name(capture, row->thread), selection->thread) == 0)
            return true;
        is_seen[row->thread] = true;
        ht_dictionary_add(&known, thread_name(capture, row->thread));
    }
    ht_auto_free char *wanted = ht_format("'%s'", selection->thread);
    return fail_naming(error, "thread named", wanted, &known);
}

static bool check_time(const struct ht_selection *selection, const struct ht_capture *capture, struct ht_error *error) {
    int64_t start_ns = selection->view == HT_VIEW_MOMENT ? selection->at_ns : selection->from_ns;
    int64_t duration_ns = ht_capture_run(capture)->duration_ns;
    if (start_ns > ht_max(duration_ns, 0))
        return ht_fail(error, "%s is after the end of the capture, which lasts %s", ht_duration_figure(start_ns).text,
                       ht_duration_figure(duration_ns).text);
    return true;
}

bool ht_selection_check(const struct ht_selection *selection, const struct ht_capture *capture,
                        struct ht_error *error) {
    return check_process(selection, capture, error) && check_thread(selection, capture, error) &&
           check_time(selection, capture, error);
}
