// Tells the recorder where the large blocks, the mappings and Python's arenas lie. The caller is inside the gate.
//
// The ledger has a series of ever larger tables, and a block goes in the first that has room near its hash.
// Only adding a table takes the lock. A block that a full ledger has no room for is left out.
#pragma once

#include "ledger/ledger.h"

void ht_large_blocks_start(void);

// For a new recording. Needs the gate closed.
void ht_large_blocks_reset(void);

// Only the thread that owns the memory at the moment may publish or withdraw its address. The row is 0 for an arena.
void ht_large_block_publish(uintptr_t address, size_t size, uint32_t row);
void ht_large_block_withdraw(uintptr_t address);

// Other threads may be publishing and withdrawing meanwhile.
void ht_large_blocks_visit(void visit(void *context, struct ht_ledger_large_block block), void *context);
