// What the parts of the page are made from: the rows of one or two captures, with their values in every view.
//
// The page cannot ask for a profile when the user clicks. So it is given each row's value in each view of the whole
// run, and the changes from moment to moment, and sums those that are selected.
#pragma once

#include "base/dictionary.h"
#include "profile/leaks/leaks.h"
#include "profile/query.h"

// Bits. A process has its own peak and end, and at the count level a thread's samples are scaled on their own.
enum ht_narrowing { HT_TO_PROCESS = 1, HT_TO_THREAD = 2, HT_NARROWING_COUNT = 4 };

// One of the captures.
struct ht_page_side {
    const struct ht_capture *capture;
    struct ht_stacks stacks[HT_FRAMES_COUNT];
    // For each row, its value when its own process or thread is selected. NULL if the capture lacks the view, or the
    // narrowing makes no difference to it.
    struct ht_tally *values[HT_NARROWING_COUNT][HT_VIEW_COUNT];
    bool *is_idle;             // For each row: see profile/idle.h.
    int64_t *weights;          // For each row, how much it matters in any view. Above 0.
    uint32_t *thread_choices;  // For each thread, its id in `threads`, or 0 if it is not offered.
    uint32_t *process_choices; // For each image, the index of its pid in `pids`, or 0.
    uint32_t *task_choices;    // For each node, its task's id in `tasks`, or 0 if it has none.
    uint32_t *tag_choices;     // For each node, its tags' id in `tag_sets`, or 0 if it has none.
    uint32_t *shared_places;   // For each place, its id among the places of both sides.
};

enum { HT_SIDE_NEW, HT_SIDE_BASE, HT_MOST_SIDES };

// Of each scope's growing sites, the page shows so many.
enum { HT_MOST_PAGE_LEAKS = 3 };

struct ht_page_model {
    const struct ht_query *query;
    struct ht_selection lead; // What the page shows first.
    struct ht_page_side sides[HT_MOST_SIDES];
    size_t side_count;
    ht_ids pids;                      // The processes that can be chosen, after a 0 for all. A lone one is not.
    struct ht_dictionary threads;     // The names that can be chosen.
    struct ht_dictionary tasks, tags; // Likewise.
    struct ht_dictionary tag_sets;    // Each is ids in `tags`, the outermost first, with commas between.
    struct ht_leaks *leaks;           // For each of `pids`. Zeroed unless that scope is examined.
    // For each row of the new capture, 1 more than the index of its site among the tree's leaks and its process's; or
    // 0.
    uint8_t (*leaks_of_rows)[2];
    bool examines_processes; // Whether there is time to find each one's own leaks and notes.
    bool examines_views;     // And to describe the largest lines of every view.
    bool folds_threads;      // Some cannot be chosen.
    // Shared ids are those of the new capture's places, and after them those of the base's that match none.
    size_t shared_place_count;
};

// `base` is the capture to compare with, or NULL. Both captures and the query must outlive the model.
void ht_page_model_init(struct ht_page_model *model, const struct ht_query *query, const struct ht_capture *base);
void ht_page_model_deinit(struct ht_page_model *model);

// The part of ht_page_model_init that offers a side's tasks and tags.
void ht_page_offer_work(struct ht_page_model *model, struct ht_page_side *side);

// Whether the tree, or one of its processes, gets findings of its own.
static inline bool ht_page_examines(const struct ht_page_model *model, uint32_t pid) {
    return !pid || model->examines_processes || pid == model->query->selection.pid;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_each_side(side, model)                                                                                      \
    for (__typeof__(*(model)->sides) *side = (model)->sides; side < (model)->sides + (model)->side_count; side++)
// NOLINTEND(bugprone-macro-parentheses)

// The side that a shared id stands for a place of. Replaces the id with that side's own.
static inline size_t ht_page_side_of(const struct ht_page_model *model, uint32_t *place) {
    size_t new_count = model->sides[HT_SIDE_NEW].stacks->places.all.count;
    if (*place < new_count)
        return HT_SIDE_NEW;
    *place -= (uint32_t)new_count;
    return HT_SIDE_BASE;
}

// Marks up to `most` of the weights that are above 0: the heaviest, and of those about equal the first. The caller
// frees it.
bool *ht_mark_heaviest(const int64_t *weights, size_t count, size_t most);
