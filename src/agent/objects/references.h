// The references that an object holds, with labels that a programmer recognises.
//
// tp_traverse tells which references there are, and the object's fields give them their names. To those are added the
// ones that it leaves out because they can be in no cycle: strings as keys, the parts of code, and an array's elements.
#pragma once

#include "agent/objects/types.h"

// `visit` is never given NULL, and may call this again.
typedef void ht_reference_visitor(uint32_t context, const void *target, struct ht_reference reference);

// It leaves out the reference to the object's type.
void ht_each_reference(const void *object, const struct ht_type *type, enum ht_role role, ht_reference_visitor *visit,
                       uint32_t context);
