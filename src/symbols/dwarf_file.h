// The DWARF sections of one file, held in memory. A zeroed one is empty.
#pragma once

#include <elfutils/libdw.h>

#include "base/bytes.h"
#include "symbols/elf_file.h"

struct ht_dwarf_file {
    Elf *elf;
    Dwarf *dwarf;
    struct ht_cursor lines, strings, line_strings; // .debug_line, .debug_str and .debug_line_str.
    size_t bytes;
};

bool ht_has_dwarf(const struct ht_elf_file *file);

// Reads and decompresses the sections that lookups need, and closes `file`. On failure `dwarf_file` is left empty.
bool ht_dwarf_file_init(struct ht_dwarf_file *dwarf_file, struct ht_elf_file *file);
void ht_dwarf_file_deinit(struct ht_dwarf_file *dwarf_file);
