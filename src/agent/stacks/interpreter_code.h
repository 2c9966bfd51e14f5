// Tells the code that the interpreter runs for itself from that of extensions and their libraries.
#pragma once

#include "base/compiler.h"

void ht_interpreter_code_start(void);

// The interpreter cannot work without libc and the allocator, so those are not foreign to it. Signals: safe.
bool ht_is_foreign_code(uintptr_t address);
