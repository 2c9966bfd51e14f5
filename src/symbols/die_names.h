// Names the functions that DWARF describes. A zeroed `ht_die_names` is ready for the entries of one module.
#pragma once

#include <elfutils/libdw.h>

#include "base/bytes.h"
#include "base/map.h"

// DWARF has no links to parents, so those of a unit are noted when one is first needed.
struct ht_die_names {
    HT_VECTOR(Dwarf_Die) scopes;
    struct ht_map scope_around; // From an entry's address to its parent's index in `scopes`, plus one.
    struct ht_map noted_units;
};

void ht_die_names_deinit(struct ht_die_names *names);

// Appends the qualified name of a function or an inlined call, if it has one, with no zero after it.
void ht_put_die_name(struct ht_die_names *names, ht_buffer *text, Dwarf_Die *function);
