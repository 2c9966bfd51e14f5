// The unwind tables that the program has registered for code that it generated. They stay in the program's memory.
// Nothing here takes a lock, and the list outlives recordings and is inherited by forked children.
#pragma once

#include "agent/loader/debugger_objects.h"

// `table` is an .eh_frame section, or one function's description. `compiler` may be NULL; it is the library to ask for
// the code's names. A table that makes no sense, or that comes after 65,536 others, is ignored.
void ht_registered_code_add(const uint8_t *table, const struct ht_object *compiler);

// Forgets `table`, or with NULL all. A reader may still be using a table until the lock and the time samples have been
// free.
void ht_registered_code_remove(const uint8_t *table);

struct ht_registered_function {
    const uint8_t *description; // For cfi.h. NULL if no table covers the address.
    struct ht_debugger_object object;
};

// The caller holds the lock or a time sample.
struct ht_registered_function ht_registered_function_at(uintptr_t address);
