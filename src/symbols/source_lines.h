// Reads single lines of source files, keeping a few files in memory. One thread at a time.
#pragma once

#include "base/compiler.h"

struct ht_source_lines;

struct ht_source_lines *ht_source_lines_create(void);
void ht_source_lines_destroy(struct ht_source_lines *lines);

// Reads files under this root alone, which stays the caller's. See regular_file.h.
void ht_source_lines_use_root(struct ht_source_lines *lines, int root);

// A file is compared with the disk once in a round. Begin one after the code that will be asked about has been loaded.
void ht_source_lines_begin_round(struct ht_source_lines *lines);

// When the running code was made from its source, as Unix times. A file that has changed since may have other lines.
struct ht_code_age {
    int64_t loaded_ns; // No earlier than this.
    int64_t built_ns;  // INT64_MAX for code that is not compiled beforehand.
    bool is_fork_time; // `loaded_ns` is when the process began, perhaps as a script that went on to exec the program.
};

// The line without the space around it, with its secrets masked, and cut to 200 bytes. It is empty if there is no such
// line in a regular file of a reasonable size, or the file is newer than the code. It lasts until the next call.
const char *ht_source_line(struct ht_source_lines *lines, const char *path, uint32_t line, struct ht_code_age age);
