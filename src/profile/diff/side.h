// One side of a comparison.
#pragma once

#include "profile/diff/matching.h"
#include "profile/groups.h"

struct ht_owner {
    struct ht_amount amount;
    uint32_t member; // As in struct ht_group, if the side has `stacks`.
};

// A view summed into groups, which are known by their texts. It comes from a capture or from a baseline. A thread, a
// package, an allocator, a task or a tag has its name for a function, and a process its program for a file and its
// command for a source line.
struct ht_side {
    enum ht_view view;
    enum ht_grouping by;
    uint32_t level; // enum ht_level; 0 if unknown.
    struct ht_amount total;
    int64_t time_ns;       // As in its profile.
    int64_t omitted_below; // A baseline has no group that was smaller.
    HT_VECTOR(struct ht_line) lines;
    HT_VECTOR(struct ht_owner) owners; // One for each line.
    const struct ht_stacks *stacks;    // NULL for a baseline.
    const char *typed_by;              // The grouping as a baseline has it, such as tag:route.
    struct ht_dictionary texts;        // Owns the lines' texts that the stacks do not have.
};

// Has a group for every row of the capture, however little it holds in the profile. Groups with equal texts are one,
// unless `keeps_duplicates`. The stacks must outlive the side.
void ht_side_init(struct ht_side *side, const struct ht_profile *profile, const struct ht_stacks *stacks,
                  enum ht_grouping by, bool keeps_duplicates);

// As ht_side_init without duplicates. It also sets, for each row of the capture, the index of its line.
void ht_side_init_indexed(struct ht_side *side, const struct ht_profile *profile, const struct ht_stacks *stacks,
                          enum ht_grouping by, uint32_t *line_of_row);

// As ht_side_init, with the profile of a selection in its own view.
void ht_side_init_selected(struct ht_side *side, const struct ht_stacks *stacks, const struct ht_selection *selection,
                           enum ht_grouping by, bool keeps_duplicates);
void ht_side_deinit(struct ht_side *side);

#define HT_AUTO_SIDE __attribute__((cleanup(ht_side_deinit)))
