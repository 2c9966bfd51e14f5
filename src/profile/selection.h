// The part of a capture that a report is about.
#pragma once

#include "base/choices.h"
#include "base/dictionary.h"
#include "base/units.h"
#include "profile/tags.h"

enum ht_view {
    HT_VIEW_PEAK,
    HT_VIEW_END,
    HT_VIEW_ALLOCATED,
    HT_VIEW_TEMPORARY,
    HT_VIEW_RESIDENT,
    HT_VIEW_CPU,
    HT_VIEW_WALL,
    // Users do not ask for these by name.
    HT_VIEW_MOMENT,
    HT_VIEW_NATIVE_CPU, // The part of HT_VIEW_CPU that was not spent in the interpreter.
    HT_VIEW_COUNT
};

static inline bool ht_view_is_time(enum ht_view view) {
    return view == HT_VIEW_CPU || view == HT_VIEW_WALL || view == HT_VIEW_NATIVE_CPU;
}

// A view of churn has all the blocks of some kind that were allocated, whether or not they are live.
static inline bool ht_view_is_churn(enum ht_view view) {
    return view == HT_VIEW_ALLOCATED || view == HT_VIEW_TEMPORARY;
}

// A view that is a sum adds up what happened within a window. The others show one moment.
static inline bool ht_view_is_sum(enum ht_view view) {
    return ht_view_is_churn(view) || ht_view_is_time(view);
}

// A value of a view: 1.92 GiB, or 8.20 s.
static inline struct ht_label ht_value_label(enum ht_view view, int64_t value) {
    return ht_view_is_time(view) ? ht_duration_label(value) : ht_size_label(value);
}

// Whether the steps of a series count in a view. In HT_VIEW_RESIDENT, untouched bytes are taken away from the heap.
static inline bool ht_view_has_series(enum ht_view view, uint32_t series) {
    enum { NATIVE = 1U << HT_SERIES_NATIVE_TIME, RUNNING = NATIVE | 1U << HT_SERIES_PYTHON_TIME };
    static const unsigned sets[HT_VIEW_COUNT] = {[HT_VIEW_TEMPORARY] = 1U << HT_SERIES_TEMPORARY,
                                                 [HT_VIEW_RESIDENT] =
                                                     1U << HT_SERIES_UNTOUCHED | 1U << HT_SERIES_BESIDE_HEAP,
                                                 [HT_VIEW_CPU] = RUNNING,
                                                 [HT_VIEW_WALL] = RUNNING | 1U << HT_SERIES_WAIT_TIME,
                                                 [HT_VIEW_NATIVE_CPU] = NATIVE};
    return series < HT_SERIES_COUNT && sets[view] >> series & 1;
}

extern const char *const ht_view_names[HT_VIEW_COUNT];
extern const char *const ht_level_names[HT_LEVEL_COUNT + 1];
extern const char *const ht_allocator_names[HT_ALLOCATOR_COUNT];

// The views and levels that users may name. A level is HT_LEVEL_SAMPLE more than its index.
extern const struct ht_choices ht_view_choices, ht_level_choices;

// A zeroed one is the peak of the whole run.
struct ht_selection {
    enum ht_view view;
    int64_t at_ns; // For HT_VIEW_MOMENT. For HT_VIEW_RESIDENT too, where 0 is when most was resident.
    bool has_window;
    int64_t from_ns, to_ns; // Of the window.
    uint32_t pid;           // 0 for every process.
    const char *thread;     // NULL for every thread.
    struct ht_tag_filter tags;
    bool keeps_untouched; // Makes HT_VIEW_RESIDENT show all of the heap that its RSS scans looked at.
    // Lets HT_VIEW_RESIDENT be of the heap's peak, where that tells more than the fullest RSS scan. See touched.h.
    bool may_take_peak;
};

struct ht_time_window {
    int64_t from_ns, to_ns;
};

// Without a window, all time.
static inline struct ht_time_window ht_selection_window(const struct ht_selection *selection) {
    return selection->has_window ? (struct ht_time_window){selection->from_ns, selection->to_ns}
                                 : (struct ht_time_window){0, INT64_MAX};
}

// Whether it has only some of a process's work, so that the process's own figures, such as resident memory, are not
// its.
static inline bool ht_selection_is_partial(const struct ht_selection *selection) {
    return selection->thread || *selection->tags.pairs;
}

// Whether `at_ns` says when.
static inline bool ht_selection_is_moment(const struct ht_selection *selection) {
    return selection->view == HT_VIEW_MOMENT || selection->at_ns;
}

// The view to show unless the user names one: the peak, or where only time was recorded, that.
static inline enum ht_view ht_default_view(const struct ht_capture *capture) {
    return ht_capture_run(capture)->lacks_memory ? HT_VIEW_CPU : HT_VIEW_PEAK;
}

// What the capture lacks for this view, and how to get it. NULL if it lacks nothing.
const char *ht_view_lack(const struct ht_capture *capture, enum ht_view view);

// A time that the user may have given, and what they call it.
struct ht_given_time {
    const char *name;
    int64_t ns; // Negative if it was not given.
};

// Narrows a selection that has its view to a moment or a window. Fails if these do not go together.
bool ht_selection_set_times(struct ht_selection *selection, struct ht_given_time at, struct ht_given_time from,
                            struct ht_given_time to, struct ht_error *error);

// The latest time that may be selected. It is a little after the end, which may have been shown rounded up.
int64_t ht_latest_time_ns(const struct ht_capture *capture);

// The time with the fewest digits that selects a tick.
int64_t ht_time_naming_tick(const struct ht_capture *capture, size_t tick);

// Fails, saying what there is, if the capture lacks the view, the process, the thread, a tag or the time.
bool ht_selection_check(const struct ht_selection *selection, const struct ht_capture *capture, struct ht_error *error);

// Fails, saying which there are, if no tag has this key. With NULL, any will do.
bool ht_check_tag_key(const struct ht_capture *capture, const char *key, struct ht_error *error);

// A pid that the system gave out twice selects both processes.
static inline bool ht_selection_has_image(const struct ht_selection *selection, const struct ht_capture *capture,
                                          uint32_t image) {
    return !selection->pid || ht_image_process(capture, image)->pid == selection->pid;
}

static inline bool ht_selection_has_time(const struct ht_selection *selection, int64_t time_ns) {
    return !selection->has_window || (time_ns >= selection->from_ns && time_ns <= selection->to_ns);
}

// A tick tells of the time before it, so one at the very start belongs to the window that ends there.
static inline bool ht_selection_covers_tick(const struct ht_selection *selection, int64_t time_ns) {
    return ht_selection_has_time(selection, time_ns) && !(time_ns && time_ns == selection->from_ns);
}

// The histogram of sizes is kept for whole processes and whole runs.
static inline bool ht_selection_has_sizes(const struct ht_selection *selection, const struct ht_capture *capture) {
    return !ht_selection_is_partial(selection) && !selection->has_window && !ht_view_lack(capture, HT_VIEW_TEMPORARY);
}

// When the run or the selected process was recorded, within the window. 0 <= from_ns <= to_ns.
struct ht_time_window ht_selection_period(const struct ht_selection *selection, const struct ht_capture *capture);

// How long the run, or the selected process, was recorded. No window shortens it.
int64_t ht_selection_lifetime(const struct ht_selection *selection, const struct ht_capture *capture);

// The selected process; without a pid, the one that was started. Record 0 if there is none.
const struct ht_process *ht_selection_process(const struct ht_selection *selection, const struct ht_capture *capture);

// For each row, whether its process, its thread and its tags are selected. The caller frees it.
bool *ht_selection_rows(const struct ht_selection *selection, const struct ht_capture *capture);

// The distinct names of the threads that allocated in the selected processes, sorted. The caller frees the vector.
ht_texts ht_selection_thread_names(const struct ht_selection *selection, const struct ht_capture *capture);

// The capture's distinct tags as key=value, or only their keys, sorted. The texts are kept in `seen`, and the caller
// frees the vector.
ht_texts ht_tag_names(const struct ht_capture *capture, bool are_keys, struct ht_dictionary *seen);
