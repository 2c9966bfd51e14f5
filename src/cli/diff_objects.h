// heaptide diff --by holder, and --by type.
#pragma once

#include "cli/diff_operand.h"

bool ht_wants_objects_diff(const struct ht_arguments *arguments);

// `new` has no path if two moments of `old` are to be compared.
bool ht_diff_objects(const struct ht_arguments *arguments, struct ht_operand *old, struct ht_operand *new,
                     struct ht_error *error);
