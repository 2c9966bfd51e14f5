// A table that fits the screen: it cuts the widest of its flexible columns, and leaves out empty ones.
#pragma once

#include "report/text/screen.h"

enum { HT_MOST_COLUMNS = 12 };

struct ht_column {
    const char *heading; // May run on over following columns that have none.
    enum ht_tone tone;
    bool is_number;  // Set to the right.
    bool has_paths;  // Its cells are groups' names, whose paths are cut before their lines and functions.
    bool is_close;   // Belongs with the column before, and stands nearer to it.
    bool is_extra;   // It is left out unless the table fits whole.
    unsigned weight; // Its claim to the room that there is. 0 if it must not be cut.
    unsigned keeps;  // The column is cut below this width only when nothing else can give.
    unsigned spare;  // If not 0, it is left out before any is cut below what it keeps, the highest first.
};

struct ht_text_table {
    struct ht_column columns[HT_MOST_COLUMNS];
    size_t column_count;
    HT_VECTOR(char *) cells;
    HT_VECTOR(char *) remarks; // For each of the first rows, a line under it or NULL.
};

static inline void ht_text_table_column(struct ht_text_table *table, struct ht_column column) {
    HT_ASSERT(table->column_count < HT_MOST_COLUMNS);
    table->columns[table->column_count++] = column;
}

// Cells come row by row. The table takes over `text`; NULL is an empty cell.
void ht_text_table_take(struct ht_text_table *table, char *text);
void ht_text_table_add(struct ht_text_table *table, const char *text);

// Puts a line under the last row, from its first column with paths on. The table takes over `text`, which may be NULL.
void ht_text_table_remark(struct ht_text_table *table, char *text);

// Writes the table and frees its cells.
void ht_text_table_finish(struct ht_text_table *table, struct ht_screen *screen);
