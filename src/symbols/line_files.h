// The source files that the header of one line table lists. A zeroed list is empty.
#pragma once

#include "symbols/dwarf_file.h"

struct ht_line_files {
    const char *unit_folder; // Where the compiler ran.
    HT_VECTOR(struct ht_line_file) folders, files;
};

struct ht_line_format {
    unsigned version, offset_size;
};

// `header` is at the list of folders. The list refers to `unit_folder` and to the sections from then on.
void ht_line_files_init(struct ht_line_files *list, const struct ht_dwarf_file *dwarf_file, struct ht_cursor header,
                        struct ht_line_format format, const char *unit_folder);
void ht_line_files_deinit(struct ht_line_files *list);

// Empty if there is no such file. It lasts as long as the list.
const char *ht_line_files_path(struct ht_line_files *list, uint64_t index);
