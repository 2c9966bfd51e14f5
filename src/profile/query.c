#include "profile/query.h"

#include "capture/reader.h"
#include "profile/tasks.h"

bool ht_query_check(const struct ht_query *query, struct ht_error *error) {
    return ht_capture_check_has_figures(query->capture, error) && ht_query_check_choices(query, error) &&
           (query->by != HT_BY_TAG || ht_check_tag_key(query->capture, query->tag_key, error)) &&
           (query->by != HT_BY_TASK || ht_capture_has_tasks(query->capture) ||
            ht_fail(error, "this capture has no asyncio task, or is from a heaptide that did not record them"));
}

bool ht_query_check_choices(const struct ht_query *query, struct ht_error *error) {
    if (query->by == HT_BY_ALLOCATOR && ht_view_is_time(query->selection.view))
        return ht_fail(error, "time has no allocator; group it by line, function, file, package, thread or process");
    return ht_selection_check(&query->selection, query->capture, error);
}

void ht_stacks_init_for(struct ht_stacks *stacks, const struct ht_query *query) {
    ht_stacks_init(stacks, query->capture, query->frames, &query->own_code);
    stacks->tag_key = query->tag_key;
}

void ht_answer_init(struct ht_answer *answer, const struct ht_query *query) {
    ht_profile_init(&answer->profile, query->capture, &query->selection, query->selection.view);
    ht_stacks_init_for(&answer->stacks, query);
}

void ht_answer_deinit(struct ht_answer *answer) {
    ht_profile_deinit(&answer->profile);
    ht_stacks_deinit(&answer->stacks);
}
