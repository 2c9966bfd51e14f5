// An operand of heaptide diff: a capture, or a baseline that was saved from one.
#pragma once

#include "cli/input.h"
#include "report/diff/baseline.h"

// A zeroed one may be closed. It must not move while it is open.
struct ht_operand {
    const char *path;
    bool is_baseline;
    struct ht_side side; // A baseline's once it is read, and a capture's once that is selected.
    ht_buffer text;
    ht_baseline_options options;
    struct ht_input input;
    struct ht_stacks stacks;
};

bool ht_operand_read(struct ht_operand *operand, const char *path, struct ht_error *error);
void ht_operand_close(struct ht_operand *operand);

// Gives `arguments` the select options that a baseline was saved with, apart from those that it has. They borrow from
// the operand. Fails if the two have values that cannot be compared.
bool ht_operand_lend_options(const struct ht_operand *baseline, struct ht_arguments *arguments, struct ht_error *error);

// Checks a capture against the select options, and works out its stacks.
bool ht_operand_select(struct ht_operand *operand, const struct ht_arguments *arguments, struct ht_error *error);

// Saves the side of a capture where --save-baseline says.
bool ht_operand_save(struct ht_operand *operand, const struct ht_arguments *arguments, struct ht_error *error);

// Fails, saying why, if a capture lacks work that --fail-above would have to judge.
bool ht_operands_have_seen_enough(const struct ht_operand *old, const struct ht_operand *new, bool is_above_limit,
                                  struct ht_error *error);
