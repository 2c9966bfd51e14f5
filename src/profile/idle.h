// Tells the waits of a pool's threads for work from waits that hold anything up.
#pragma once

#include "profile/stacks.h"

// For each row, whether it is of a pool's thread that waits for work. The caller frees it.
bool *ht_idle_rows(const struct ht_stacks *stacks);
