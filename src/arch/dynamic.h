// Addresses in a loaded object's dynamic section.
#pragma once

#include "arch/arch.h"

// The loader has added the object's base already, unless the section is read-only, as the vDSO's is. gVisor's vDSO is
// linked above user space, so that its base wraps around.
static inline bool ht_dynamic_lacks_base(uintptr_t address, uintptr_t base) {
    return address < base || address >= HT_USER_ADDRESS_LIMIT;
}
