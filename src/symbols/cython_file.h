// A C or C++ file that Cython wrote. Its comments say which line each piece of code is from, and its calls for
// tracebacks say which function.
#pragma once

#include "base/vector.h"

struct ht_cython_mark {
    uint32_t c_line; // From which it holds.
    uint32_t text;   // An index into `texts`.
    uint32_t line;
};

struct ht_cython_file {
    HT_VECTOR(char *) texts;                            // The first is empty.
    HT_VECTOR(struct ht_cython_mark) places, functions; // The text is a path in the first, and a name in the second.
    uint32_t main_source;                               // The text of the module's own source file.
};

// Leaves the file without marks if it cannot be read, or has changed after `built_at_s`. See regular_file.h for `root`.
void ht_cython_file_init(struct ht_cython_file *file, int root, const char *path, int64_t built_at_s);
void ht_cython_file_deinit(struct ht_cython_file *file);

struct ht_cython_place {
    const char *file;     // Empty if the C file has no marks.
    const char *function; // As in a traceback, with its module. Empty if the function cannot raise.
    uint32_t line;        // 0 for code that is from no one line.
};

// The texts last as long as the file.
struct ht_cython_place ht_cython_file_find(const struct ht_cython_file *file, uint32_t c_line);
