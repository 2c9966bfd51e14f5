// Reduces a module's .eh_frame to the one thing the unwinder needs: for an address, how to find the caller's frame.
// Reads only the module's own mapped tables. Takes no lock, allocates nothing, and uses under 512 bytes of stack.
#pragma once

#include "arch/frames.h"

// The description (FDE) that may cover `address`, or NULL. `eh_frame_hdr` is the module's PT_GNU_EH_FRAME segment, or
// NULL. Here and below, `address` lies within the instruction of interest.
const uint8_t *ht_cfi_description(const uint8_t *eh_frame_hdr, uintptr_t address);

struct ht_cfi_extent {
    uintptr_t start, end;
};

// The code that a description covers. Zeros if it is NULL or is not understood.
struct ht_cfi_extent ht_cfi_extent(const uint8_t *description);

union ht_rule ht_cfi_rule_by(const uint8_t *description, uintptr_t address);

static inline union ht_rule ht_cfi_rule(const uint8_t *eh_frame_hdr, uintptr_t address) {
    return ht_cfi_rule_by(ht_cfi_description(eh_frame_hdr, address), address);
}

// As ht_cfi_rule, for an address that is known to lie in a module, whose code it may read.
union ht_rule ht_module_rule(const uint8_t *eh_frame_hdr, uintptr_t address);

// All that the tables say of one instruction. A prologue, or code that was written by hand, may use any register.
struct ht_cfi_state {
    int32_t cfa_offset;
    int32_t fp_offset, base_offset, return_offset; // From the CFA; 0 if it is not saved in the frame.
    uint8_t cfa_register;
    uint8_t return_register; // If it is not saved in the frame.
    bool is_cfa_indirect;    // CFA = *(register + cfa_offset) + cfa_addend
    uint8_t cfa_addend;
};

// Returns false where the description says nothing of the address.
bool ht_cfi_state(const uint8_t *description, uintptr_t address, struct ht_cfi_state *row);

enum { HT_CFI_REGISTERS = 32 };

// Where a function that is making a call has saved its caller's registers, from the CFA; 0 for one that it leaves
// alone.
void ht_cfi_saved_registers(const uint8_t *description, uintptr_t address, int32_t offsets[HT_CFI_REGISTERS]);

// 0 where the tables say nothing of the address.
uintptr_t ht_cfi_function_start(const uint8_t *eh_frame_hdr, uintptr_t address);
