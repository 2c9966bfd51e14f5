// The object files that a compiler keeps in memory for debuggers, by GDB's JIT interface. LLVM's MCJIT, which numba
// uses, always does. Every address is tested before it is read.
#pragma once

#include "agent/loader/loader.h"

struct ht_debugger_object {
    const uint8_t *bytes; // NULL for none.
    size_t size;
};

// Among the newest objects of the library `compiler`, the one that has the code at `address`. Needs the lock.
struct ht_debugger_object ht_debugger_object_of(const struct ht_object *compiler, uintptr_t address);

// The symbol of the running function at `address`, or NULL. If `object` is none, as for a function that has no unwind
// table, the newest objects of the compilers that have been asked about are searched. Signals: safe.
const char *ht_debugger_object_symbol(struct ht_debugger_object object, uintptr_t address, size_t *length);
