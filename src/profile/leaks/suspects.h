// Rows that may be a leak, and the stages that decide whether they are one.
#pragma once

#include "profile/leaks/call_paths.h"
#include "profile/leaks/leaks.h"
#include "profile/leaks/workers.h"

// What the stages share. It must not move.
struct ht_inquiry {
    const struct ht_stacks *stacks;
    struct ht_lives lives;
    struct ht_row_histories histories[HT_AXIS_COUNT];
    struct ht_call_path *paths; // For each node.
    bool *is_marked;            // For each row: the finder's.
    bool *is_echo;              // For each row: see ht_doubt_echoes.
};

// Once the stacks and the lives are set.
void ht_inquiry_begin(struct ht_inquiry *inquiry, const struct ht_selection *selection);
void ht_inquiry_end(struct ht_inquiry *inquiry);

// From a rate for each point of the axis of time.
static inline double ht_per_second(const struct ht_lives *lives, double per_point) {
    return fmin(per_point * (double)HT_LAST_POINT / ht_seconds(lives->to_ns - lives->from_ns), 0x1p56);
}

// Importing a large library takes seconds, and all the while looks like a leak.
bool ht_is_import(const struct ht_inquiry *inquiry, uint32_t row);

struct ht_suspect_site {
    struct ht_row_set set;
    enum ht_axis axis; // On which it was judged.
    enum ht_verdict verdict;
    uint32_t leader;      // The image that stands for all that it is in, or 0.
    int64_t life_count;   // That it was judged by.
    uint32_t since_point; // From when the rate has held.
    double bytes_per_second, bytes_per_second_error;
    bool is_replacement; // As in struct ht_site.
    bool is_echo;
};

typedef HT_VECTOR(struct ht_suspect_site) ht_suspect_sites;

static inline bool ht_is_notable_doubt(const struct ht_suspect_site *suspect) {
    return suspect && suspect->verdict == HT_UNSURE &&
           suspect->bytes_per_second >= HT_LEAST_NOTABLE_ERRORS * suspect->bytes_per_second_error;
}

// Puts first the rows of a group whose shape is growing or unsure. The suspect has no rows if there are none.
struct ht_suspect_site ht_suspect_in(struct ht_inquiry *inquiry, struct ht_row_set group);

// Clears or doubts the growing suspects that are a start-up, or a stage of a job.
void ht_clear_loads(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects);

// The frees of blocks from before an attach are not seen, so a full cache seems to grow. This clears or doubts the
// suspects that resident memory does not bear out. It may split a suspect in two.
void ht_clear_replacements(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects);

// Marks the rows that seem to grow only because another's leak keeps their recycled objects, and doubts the suspects
// that consist of them.
void ht_doubt_echoes(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects);

// The growth of resident memory that none of these rows explain. The suspect has no rows if there is none, and
// otherwise resident rows that are kept in `rows`.
struct ht_suspect_site ht_unexplained_growth(struct ht_inquiry *inquiry, const ht_row_sets *groups,
                                             struct ht_row_set suppressed, const ht_suspect_sites *suspects,
                                             ht_ids *rows);

// The part of resident memory that grew the most. If `has_sites`, growing sites account for the heap's part.
enum ht_part ht_growing_part(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect, bool has_sites);

// The caller frees the vectors.
ht_leak_callers ht_leak_callers_of(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect);
ht_leak_tags ht_leak_tags_of(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect);

// A key for ht_row_set_divide, whose context is an inquiry: a row's line, with the line that calls it.
uint64_t ht_nearest_caller_of(void *context, uint32_t row);
