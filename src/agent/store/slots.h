// Thread slots: each has a name in the ledger and rows of its own, and is held by one thread at a time.
// A free slot goes to the next thread of its name, so a server with a thread per request needs few. Once there are
// many slots, numbers in names are disregarded, and once there are very many, names altogether.
// Everything here needs the lock.
#pragma once

#include "base/compiler.h"

bool ht_slots_start(void);

// Returns 0, having abandoned recording, if there is none left.
uint16_t ht_slot_acquire(const char *name);

// Ignores slot 0.
void ht_slot_release(uint16_t slot);

// Renames a slot that has only ever had its present thread. If it returns false, the thread should change slots.
bool ht_slot_rename(uint16_t slot, const char *name);
