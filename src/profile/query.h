// What was asked of a capture, and what most reports work out from that first.
#pragma once

#include "profile/groups.h"

// Reports take one that has passed ht_query_check.
struct ht_query {
    const struct ht_capture *capture;
    struct ht_selection selection;
    enum ht_frames frames;
    enum ht_grouping by;
    size_t top_rows; // 0 for as many as suit the output.
    struct ht_own_code own_code;
    bool has_chosen_view; // By the user. If not, the findings lead with the view that suits the capture.
    const char *tag_key;  // See struct ht_stacks.
    const char *path;     // The capture's, for the next command. NULL if it has none.
};

// Fails if the capture lacks what is selected, or the view cannot be grouped as asked.
bool ht_query_check(const struct ht_query *query, struct ht_error *error);

// The part of ht_query_check that a capture can pass before its first tick.
bool ht_query_check_choices(const struct ht_query *query, struct ht_error *error);

// The stacks of the query's capture, as it asks for them.
void ht_stacks_init_for(struct ht_stacks *stacks, const struct ht_query *query);

// The selected view, and its stacks as they are shown.
struct ht_answer {
    struct ht_profile profile;
    struct ht_stacks stacks;
};

void ht_answer_init(struct ht_answer *answer, const struct ht_query *query);
void ht_answer_deinit(struct ht_answer *answer);

#define HT_AUTO_ANSWER __attribute__((cleanup(ht_answer_deinit)))
