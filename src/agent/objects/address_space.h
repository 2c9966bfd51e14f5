// The clone's readable mappings, as they were when the walk began. So the walk's own memory is not among them.
#pragma once

#include "base/compiler.h"

struct ht_mapping {
    uintptr_t start, end;
    bool is_writable, is_private, is_anonymous;
};

// Without /proc there are none, and ht_can_read asks the kernel.
void ht_address_space_read(void);

// In the order of their addresses.
const struct ht_mapping *ht_mappings(size_t *count);

// Whether the bytes are in private writable memory, where Python's objects are. A read of anything else could fault, or
// wait for a disk or a device.
bool ht_can_read(uintptr_t address, size_t size);
