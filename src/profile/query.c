#include "profile/query.h"

#include "capture/reader.h"

bool ht_query_check(const struct ht_query *query, struct ht_error *error) {
    return ht_capture_check_has_figures(query->capture, error) && ht_query_check_choices(query, error);
}

bool ht_query_check_choices(const struct ht_query *query, struct ht_error *error) {
    if (query->by == HT_BY_ALLOCATOR && ht_view_is_time(query->selection.view))
        return ht_fail(error, "time has no allocator; group it by line, function, file, package, thread or process");
    return ht_selection_check(&query->selection, query->capture, error);
}

void ht_answer_init(struct ht_answer *answer, const struct ht_query *query) {
    ht_profile_init(&answer->profile, query->capture, &query->selection, query->selection.view);
    ht_stacks_init(&answer->stacks, query->capture, query->frames, &query->own_code);
}

void ht_answer_deinit(struct ht_answer *answer) {
    ht_profile_deinit(&answer->profile);
    ht_stacks_deinit(&answer->stacks);
}
