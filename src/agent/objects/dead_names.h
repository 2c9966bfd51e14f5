// The names that modules' top-level code mentioned. That code is freed once it has run, and some versions of CPython
// then have no way to tell those names from data (see names.h). Unlike the rest of this folder, it runs in the program.
#pragma once

#include "stack/python_layout.h"

// For a code object that is about to be freed. Any thread, no lock.
void ht_dead_names_add(const struct ht_python_layout *layout, const void *code);

// It forgets names once the table is crowded.
bool ht_dead_names_have(const struct ht_python_layout *layout, const void *string);

// From 3.13, with the GIL, the compiler's names are immortal, and those that setattr interns are not.
static inline bool ht_names_are_immortal(const struct ht_python_layout *layout) {
    return layout->minor >= 13 && !layout->free_threaded;
}
