// Gives each member of a fleet a capture of its own from one command line.
#pragma once

#include "base/error.h"

// Replaces {host}, {pid}, {rank} and {time}. In doubled braces these stand for themselves in single ones, and all other
// text is left as it is. The caller frees the result. NULL on failure.
char *ht_fill_output_name(const char *pattern, int pid, bool *has_time, struct ht_error *error);
