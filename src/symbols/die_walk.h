// Visits the DWARF entries below one entry, parents first, reading each at most once.
//
//     for (struct ht_die_walk walk = ht_die_walk(&root); ht_die_walk_next(&walk);)
//         walk.enters = dwarf_tag(&walk.die) == DW_TAG_namespace;
#pragma once

#include <elfutils/libdw.h>

#include "base/compiler.h"

struct ht_die_walk {
    Dwarf_Die die;
    size_t depth; // 1 for the root's children.
    bool enters;  // Whether the children of `die` come next. Each step clears it.
};

static inline struct ht_die_walk ht_die_walk(const Dwarf_Die *root) {
    return (struct ht_die_walk){.die = *root, .enters = true};
}

// Returns false at the end, or where the entries stop making sense.
bool ht_die_walk_next(struct ht_die_walk *walk);

// The value of a numeric attribute of the entry itself, or `otherwise`.
uint64_t ht_die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
