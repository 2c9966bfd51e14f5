// One line of /proc/PID/maps, which is also the heading of an entry in smaps.
#pragma once

#include "base/compiler.h"

struct ht_mapping {
    uint64_t start, end, offset;
    bool is_accessible, is_code, is_shared;
    const char *name; // The rest of the line: a path, a word in brackets, or nothing.
};

// `line` has no newline.
struct ht_mapping ht_mapping_parse(const char *line);
