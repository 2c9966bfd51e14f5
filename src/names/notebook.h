// Gives the frames of notebooks' cells their names and source. A cell's file becomes FILE/In[N], so that it is shown as
// In[N], and still differs from the cells of other kernels. A cell may be published after its frames were recorded.
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct ht_interner;

// A zeroed one is empty.
struct ht_notebook {
    HT_VECTOR(struct ht_notebook_cell) cells;
    struct ht_map ids; // From the string of a cell's file, or of any name that it has had, to its index plus 1.
    size_t held_bytes, named_symbols;
};

void ht_notebook_free(struct ht_notebook *notebook);

// Returns whether the cell's source is wanted. ht_notebook_add_line then takes its lines, until it returns false.
bool ht_notebook_add_cell(struct ht_interner *interner, const char *path, uint32_t number);
bool ht_notebook_add_line(struct ht_notebook *notebook, const char *line);

// The name of the cell that this file is, or 0. A cell's source comes from here, and not from the disk.
uint32_t ht_notebook_name(const struct ht_notebook *notebook, uint32_t file);

// Brings the capture's symbols up to date with the cells.
void ht_notebook_name_symbols(struct ht_interner *interner);
