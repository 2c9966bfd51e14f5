// A cell is the sum of rows that the page need not tell apart. The flame graph and the tables each have their own
// cells, because they fold different things.
#pragma once

#include "report/page/bundle.h"
#include "report/page/model.h"

// A cell of the tables has its owner and then its leaf for each choice of frames, and then its callee. One of the flame
// graph has its branch for each choice, and then its leaks, as in the model.
enum { HT_KEY_LEAKS = HT_FRAMES_COUNT, HT_KEY_CALLEE = 2 * HT_FRAMES_COUNT, HT_CELL_KEYS };

// How a cell's changes are to be read. The last two are for the count level: see profile/balance.h.
enum ht_cell_kind { HT_CELL_PLAIN, HT_CELL_BASE, HT_CELL_ESTIMATED, HT_CELL_SAMPLED, HT_CELL_BALANCING };

struct ht_cell {
    uint32_t process, thread, task, tags; // Choices.
    uint32_t kind, is_idle, allocator;
    uint32_t stratum; // At the count level, among which cells an exact sum is shared out.
    // These only keep rows apart. An error depends on the size of the blocks, and a share is rounded row by row.
    uint32_t size_class, row;
    uint32_t keys[HT_CELL_KEYS];
};

// A zeroed one is empty.
struct ht_cells {
    HT_VECTOR(struct ht_cell) all;
    uint32_t *of_rows[HT_MOST_SIDES];
};

// Fills in the keys of a row's cell, and the allocator if that matters.
typedef void ht_cell_finder(void *context, size_t side, size_t row, struct ht_cell *cell);

// Replaces the cells. Gives up, and returns false, if there would be more than `most`.
bool ht_cells_gather(struct ht_cells *cells, const struct ht_page_model *model, ht_cell_finder *find, void *context,
                     size_t most);
void ht_cells_free(struct ht_cells *cells);

// Writes the cells, with their values in each view of the whole run.
void ht_cells_write(const struct ht_cells *cells, const struct ht_page_model *model, const char *name,
                    ht_bundle *bundle);
