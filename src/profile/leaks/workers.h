// Compares the processes that one site is in.
#pragma once

#include "profile/leaks/site_history.h"

// The lives that a set of rows is judged by, on the axis of work.
struct ht_chosen_lives {
    uint32_t leader; // The image that got furthest with these rows, or 0 if none lived for long enough.
    int64_t count;   // A fold counts as all its lives.
    double work_s;   // Of all of them together.
    bool has_left_out;
};

// Leaves out the lives that got much less far than the leader, since the cache of a young or a quiet worker is still
// filling when the others' are full. That holds until ht_restore_lives. May reorder the set.
struct ht_chosen_lives ht_choose_lives(struct ht_row_histories *by_work, struct ht_row_set set);
void ht_restore_lives(struct ht_row_histories *by_work, struct ht_row_set set);

// The rate at which a tree holds more, while its processes work, for what each of them gained from a point on.
double ht_tree_bytes_per_second(const struct ht_row_histories *by_work, struct ht_row_set set, uint32_t since_point);

struct ht_workers {
    int64_t count;         // The processes that have the rows, and their siblings, if they did enough work to tell.
    int64_t growing_count; // Those in which the rows rose over the process's own life.
};

struct ht_workers ht_count_workers(const struct ht_row_histories *by_work, struct ht_row_set set);
