// What the user has chosen to see, and the figures and lines that follow from that. It draws nothing.
#pragma once

#include "capture/reader.h"
#include "profile/calls.h"
#include "profile/findings/findings.h"
#include "profile/query.h"
#include "profile/series.h"
#include "profile/short_names.h"

// Where the user has navigated to.
struct ht_top_nav {
    enum ht_grouping by;
    uint32_t pid;
    const char *thread;
    struct ht_tag_filter tags;
    char filter[128];
    bool is_tree;
    ht_identity focus;  // Of the tree. 0 for the root of all stacks.
    ht_identity chosen; // The line under the cursor. 0 keeps the cursor at the top.
};

enum ht_line_kind {
    HT_LINE_GROUP, // Of the table.
    HT_LINE_FOCUS,
    HT_LINE_CALLERS, // A heading, as is HT_LINE_CALLEES.
    HT_LINE_CALLEES,
    HT_LINE_CALL,
    HT_LINE_ITSELF, // What the focus does not pass on to its callees.
};

struct ht_top_line {
    struct ht_gauges gauges;
    uint32_t member, main_place; // As in `struct ht_group`.
    enum ht_line_kind kind;
    uint32_t depth;
    bool leads_on, is_open;
    ht_identity path; // In a tree.
};

static inline bool ht_top_line_is_heading(const struct ht_top_line *line) {
    return line->kind == HT_LINE_CALLERS || line->kind == HT_LINE_CALLEES;
}

// How much must be worked out again. Each takes in those before it.
enum ht_staleness { HT_FRESH, HT_STALE_LINES, HT_STALE_SUMS, HT_STALE_FIGURES };

// A line of a tree opens by itself if it has most of its parent, unless the user has said otherwise.
enum ht_fold { HT_FOLD_BY_ITSELF, HT_FOLD_OPENED, HT_FOLD_CLOSED };

struct ht_top_model {
    const struct ht_reader *reader;
    struct ht_query query; // Its grouping, process, thread and tags follow the nav's.
    struct ht_top_nav nav;
    HT_VECTOR(struct ht_top_nav) back_stack;
    struct ht_dictionary chosen_names; // Of threads and tags.
    struct ht_map folds;               // From a line's path.
    enum ht_gauge order;
    bool is_reversed;
    int64_t rate_window_ns; // Of the rates. 0 for the whole run.
    bool skips_start;       // The window is at most the later half of the run, until the user chooses one.
    enum ht_staleness staleness;

    struct ht_stacks stacks;
    uint64_t stacks_revision;
    struct ht_activity activity;
    struct ht_overview overview;
    struct ht_findings findings; // Zeroed until the capture has ended, since they judge a whole run.
    ht_usage_series usage;
    ht_active_groups groups;
    struct ht_call_tree calls;
    HT_VECTOR(struct ht_top_line) lines;
    struct ht_gauges total; // Of the table's lines, or of all stacks.
    size_t cursor;          // In `lines`; 0 if there are none.
};

// The reader and what the query borrows must outlive the model, which must not move.
void ht_top_model_init(struct ht_top_model *model, const struct ht_reader *reader, const struct ht_query *query);
void ht_top_model_deinit(struct ht_top_model *model);

// Call it after any change to the choices or the capture, and refresh before reading what follows from them.
static inline void ht_top_invalidate(struct ht_top_model *model, enum ht_staleness staleness) {
    if (staleness > model->staleness)
        model->staleness = staleness;
}

void ht_top_refresh(struct ht_top_model *model);

// The part of ht_top_refresh that appends a tree's lines: none if no stack passes through the focus.
void ht_outline_tree(struct ht_top_model *model);

// Negative if the first comes first.
int ht_top_compare(const struct ht_top_model *model, const struct ht_gauges *first, const struct ht_gauges *second);

// Puts the cursor on a line, and keeps it with that line as the order changes.
void ht_top_choose(struct ht_top_model *model, size_t index);

// NULL if there are no lines.
static inline const struct ht_top_line *ht_top_chosen(const struct ht_top_model *model) {
    return model->lines.count ? &model->lines.items[model->cursor] : NULL;
}

static inline const struct ht_run *ht_top_run(const struct ht_top_model *model) {
    return ht_capture_run(&model->reader->capture);
}

// Whether the capture has what the gauge needs.
static inline bool ht_top_has_gauge(const struct ht_top_model *model, enum ht_gauge gauge) {
    const struct ht_run *run = ht_top_run(model);
    return gauge == HT_GAUGE_VALUE || (gauge == HT_GAUGE_CPU ? run->cpu_rate : !run->lacks_memory);
}

// Whether the view is of what was live at one time, which is then the profile's.
static inline bool ht_top_has_moment(const struct ht_top_model *model) {
    return !ht_view_is_sum(model->query.selection.view);
}

static inline const char *ht_top_source(const struct ht_top_model *model, uint32_t member) {
    return ht_group_source(&model->stacks.places, model->nav.by, member);
}

// Threads, processes, allocators, tasks and tags count as the user's.
static inline bool ht_top_is_own(const struct ht_top_model *model, uint32_t member) {
    return model->nav.by > HT_BY_PACKAGE || ht_place_is_own(ht_place_at(&model->stacks.places, member));
}
