// What holders and types are called. The caller frees each text, which is not yet printable.
#pragma once

#include "profile/objects/cut.h"
#include "report/text/screen.h"

// shop.cache.PAGES[*], or ERRORS[*].__traceback__ → local `body` of fail, api.py:31
char *ht_holder_row_name(const struct ht_holder_cut *cut, const struct ht_holder_row *row);

// The path of one of those that hold the row together. NULL after the last, and if the row is not shared.
char *ht_holder_row_sharer(const struct ht_holder_cut *cut, const struct ht_holder_row *row, size_t index);

// Turns the arrows of such a name into "->", in place, if the terminal has only ASCII.
void ht_spell_arrows(char *name, struct ht_terminal terminal);

// numpy.ndarray, or [native block].
const char *ht_held_type_name(const struct ht_holdings *holdings, const struct ht_held_type *type);

// numpy.ndarray float64 (524288, 8)
char *ht_held_type_label(const struct ht_holdings *holdings, const struct ht_held_type *type);
