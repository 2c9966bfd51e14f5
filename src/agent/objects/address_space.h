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

// NULL if the address is in none.
const struct ht_mapping *ht_mapping_at(uintptr_t address);

// Visits the aligned words of a range that may be pointers. It leaves out what is unreadable or has never been written.
void ht_each_word(uintptr_t start, uintptr_t end, void visit(const uintptr_t *address));
