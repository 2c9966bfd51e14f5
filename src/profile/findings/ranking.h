// The largest groups of a view, with all that is said of each: the rows of every report.
#pragma once

#include "profile/query.h"

// A high point of the heap, or in the resident view of what was resident of it.
struct ht_high {
    int64_t time_ns, bytes;
    bool has_owner;  // Not if the high fell between two ticks.
    uint32_t member; // The owner, as in `struct ht_group`.
    int64_t owned_bytes;
};

// The blocks that make up most of a row: 10 of 32 MiB, whatever crumbs there are beside them.
struct ht_blocks {
    int64_t count, bytes; // The size is their mean. Both are 0 where there is nothing to say.
    bool is_mixed;        // They differ in size.
};

enum { HT_MOST_CALLERS = 4, HT_MOST_STAGES = 6 };

struct ht_caller {
    uint32_t place;
    int64_t value;
};

struct ht_row_details {
    struct ht_blocks blocks;
    // The user's lines that share the row, the largest first, where their stacks first part. None if they do not.
    struct ht_caller callers[HT_MOST_CALLERS];
    size_t caller_count;
    // In the resident view: forked workers' copies of the row's pages. Processes that were folded count as one.
    int64_t copied_bytes, copier_count;
    int64_t waiting_tasks; // In the wall view: how many are suspended there, on average over the ticks with any.
    // How far the peak would fall without the row, at most, and the peak that there would then be.
    bool has_saving;
    int64_t saves_bytes;
    struct ht_high next_peak;
};

struct ht_ranking {
    ht_groups groups;
    struct ht_row_details *details; // For the first `detail_count` groups.
    size_t detail_count;
    // The peaks of a job's stages, in order of time. Each is owned by the group that grew the most on the way there.
    // None unless there are several.
    struct ht_high stages[HT_MOST_STAGES];
    size_t stage_count;
};

// The first `described` groups are in order, as in ht_groups_of. Up to 100 of those get details.
void ht_ranking_init(struct ht_ranking *ranking, const struct ht_query *query, const struct ht_profile *profile,
                     const struct ht_stacks *stacks, size_t described);
void ht_ranking_deinit(struct ht_ranking *ranking);

#define HT_AUTO_RANKING __attribute__((cleanup(ht_ranking_deinit)))

// 10 × 32 MiB, or 1.2M × ~64 B. Empty where there is nothing to say.
struct ht_label ht_blocks_label(struct ht_blocks blocks, bool is_ascii);

static inline bool ht_has_remark(const struct ht_row_details *details) {
    return details->caller_count || details->copier_count || details->waiting_tasks > 1;
}

// from etl.py:11 load (60%), etl.py:19 enrich (40%); 294 MiB copied by 3 workers. NULL without callers, copies or
// several tasks; otherwise the caller frees it.
char *ht_row_remark(const struct ht_ranking *ranking, size_t row, const struct ht_places *places);

// "removing it would save only 64.1 MiB". NULL unless the row hides another peak; otherwise the caller frees it.
char *ht_saving_words(const struct ht_ranking *ranking, size_t row);
