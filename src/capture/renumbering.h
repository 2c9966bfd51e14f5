// Takes records out of a capture, or merges them, and gives the others their new ids. Records keep their order.
#pragma once

#include "capture/tables.h"

// For each table, the new id of each old one. A merged record has the id of the one that took it in, and a dropped one
// has 0. Each table is renumbered once at most.
struct ht_renumbering {
    uint32_t *ids[HT_TABLE_COUNT]; // NULL if the table's ids are as they were.
};

void ht_renumbering_deinit(struct ht_renumbering *renumbering);

#define HT_AUTO_RENUMBERING __attribute__((cleanup(ht_renumbering_deinit)))

static inline void ht_renumber(const struct ht_renumbering *renumbering, enum ht_table table, uint32_t *id) {
    *id = renumbering->ids[table] ? renumbering->ids[table][*id] : *id;
}

// The event log names records below these counts, and is never rewritten. So those must all stay.
struct ht_pins {
    size_t processes, images, threads, rows;
};

// Drops the records that are not marked, to which nothing may refer. Not for strings or rows.
void ht_keep_records(struct ht_capture *capture, enum ht_table table, const bool *stays,
                     struct ht_renumbering *renumbering);

// Drops the records of `table` from `first` on to which nothing refers.
void ht_drop_unreferenced(struct ht_capture *capture, enum ht_table table, size_t first,
                          struct ht_renumbering *renumbering);

// Sums the rows from `first` on that are alike in all but their figures, with their timeline and their life curves.
// Only the rows of the marked images are looked at, or all if that is NULL.
void ht_sum_equal_rows(struct ht_capture *capture, size_t first, const bool *has_image,
                       struct ht_renumbering *renumbering);

// Drops the strings to which nothing refers. Unless `held` is NULL, those strings and all of symbols and frames stay
// and keep their ids, and the others fill the gaps between them.
void ht_drop_unreferenced_strings(struct ht_capture *capture, const ht_ids *held, struct ht_renumbering *renumbering);
