// The processes of one attach: those that were named, and the descendants that they have. Each is entered before its
// children are listed, so a child is either in the list or was forked with the agent in it.
#pragma once

#include "recorder/attach/target.h"

struct ht_listed_target {
    struct ht_target target; // Only `pid` is set unless it was entered.
    bool is_named, is_entered, has_entered_ancestor;
    char *refusal; // Why it was not entered; NULL if that is not worth telling.
};

struct ht_targets {
    HT_VECTOR(struct ht_listed_target) all;
    size_t tried_count, searched_count; // Those that have been handed out, and those whose children are listed.
    size_t entered_count;
    bool wants_descendants;
};

bool ht_targets_init(struct ht_targets *targets, const ht_ids *pids, bool wants_descendants, struct ht_error *error);
void ht_targets_deinit(struct ht_targets *targets);

// The next process to try, or NULL. It is valid until the next call, and ht_targets_note must follow.
struct ht_listed_target *ht_targets_next(struct ht_targets *targets);

// `refusal` is NULL if the process was entered.
void ht_targets_note(struct ht_targets *targets, struct ht_listed_target *listed, const struct ht_error *refusal);

// The recording lasts until all such processes have gone.
static inline bool ht_target_is_awaited(const struct ht_listed_target *listed) {
    return listed->is_entered && (listed->is_named || !listed->has_entered_ancestor);
}
