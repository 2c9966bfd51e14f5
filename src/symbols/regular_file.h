// Opens files whose paths come from the profiled program, and so may name anything.
#pragma once

#include <sys/stat.h>

#include "base/compiler.h"

// Returns -1 unless `path` is a regular file that can be read. Never waits, and leaves devices unopened.
int ht_open_regular(const char *path, struct stat *status);

// Whether both describe one file, with no write in between.
bool ht_is_same_content(const struct stat *a, const struct stat *b);
