// Names the C++ class of a block that starts with a pointer to a virtual table.
#pragma once

#include "base/compiler.h"

// The graph's type. Its name is mangled, and starts with _ZTS.
uint32_t ht_native_type(uintptr_t start, size_t size);

// For any other block.
uint32_t ht_unnamed_native_type(void);
