// Copies the numbers and the source of IPython's cells into the ledger. It looks for new ones when a cell's code is
// first seen in a stack, and when such code dies, which each of a cell's statements does once it has run.
#pragma once

#include "agent/loader/loader.h"
#include "stack/python_layout.h"

void ht_python_cells_adopt(const struct link_map *python);

// For new tables, and for a new recording in the old ones. The second needs the session's lock.
void ht_python_cells_start(void);
void ht_python_cells_reset(void);

// For the file of a frame that is new. The caller is inside the gate, without a lock, and need not hold the GIL.
void ht_python_cells_note_file(const struct ht_python_layout *layout, const void *file);

// The caller need not be inside.
void ht_python_cells_note_dead_code(const void *code);
