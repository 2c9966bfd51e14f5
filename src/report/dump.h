// The outputs of heaptide stacks.
#pragma once

#include "capture/dump.h"
#include "profile/stacks.h"
#include "report/text/screen.h"

// `stacks` are of the dump's capture.
void ht_write_dump(FILE *out, const struct ht_dump *dump, const struct ht_stacks *stacks, struct ht_terminal terminal);
void ht_write_dump_json(FILE *out, const struct ht_dump *dump, const struct ht_stacks *stacks);
