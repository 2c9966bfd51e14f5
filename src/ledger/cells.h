// A notebook's cell, whose file does not exist: IPython keeps its number and its source in the program's memory.
#pragma once

#include "base/compiler.h"

enum { HT_CELL_LINES = 2000, HT_CELL_LINE_BYTES = 1024 };

// A cell that is run again with the same text has the same file, and gets another record with its new number.
struct ht_ledger_cell {
    uint32_t previous; // Less than the record's own id.
    uint32_t file;     // Text.
    uint32_t number, line_count;
    uint32_t lines[]; // Texts, which come before the record.
};
