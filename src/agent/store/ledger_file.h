// The agent's end of the ledger as a piece of memory: making it, handing it over, and giving out room in it.
#pragma once

#include "agent/core/state.h"
#include "ledger/ledger.h"

// Creates the ledger, and sends it to the recorder if ht_settings names one. Leaves no descriptor open.
// `parent_pid` is not 0 in a forked child. A ledger that `is_restartable` can be reset with any cap.
bool ht_ledger_open(bool is_restartable, int32_t parent_pid);

// Opens a ledger for a new recording, with the old one's records and names. Needs the gate closed.
bool ht_ledger_reset(void);

// In a forked child that must go on with its parent's tables: puts zeros where the ledger was.
void ht_ledger_replace_with_scratch(void);

// Unmaps all but the header. Needs the gate closed for good, time no longer sampled, and the lock.
void ht_ledger_give_back(void);
uint64_t ht_ledger_mapped_bytes(void);

// Call it after obtaining an id, so that the view is new enough to hold the record.
HT_INLINE char *ht_ledger_base(void) {
    return ht_acquire(ht_ledger.base); // With the release in map_through.
}

HT_INLINE void *ht_ledger_record(uint32_t id) {
    return ht_ledger_base() + (size_t)id * HT_LEDGER_WORD;
}

HT_INLINE struct ht_ledger_row *ht_ledger_row(uint32_t id) {
    return (struct ht_ledger_row *)ht_ledger_base() + id;
}

// What room is wanted for. Each kind can still be served when those before it are refused.
enum ht_room {
    HT_ROOM_NONE, // For looking without adding.
    HT_ROOM_NEW_STACK,
    HT_ROOM_FULL_STACK, // A known stack under the [ledger full] frame.
    HT_ROOM_GUARANTEED, // Room that was set aside: remote rows, the end entries, and each slot's fallback rows.
};

// Taking needs the lock, and returns an id or 0. The word after a node can be read, and is another node or zero.
uint32_t ht_ledger_take_record(size_t size, enum ht_room kind);
uint32_t ht_ledger_take_node(enum ht_room kind);
uint32_t ht_ledger_take_row(uint16_t slot, enum ht_room kind);

// Once a new stack has been refused, no later one is accepted, and a reserve remains. This is the share of it left.
double ht_ledger_reserve_left(void);

// No record will ever have an id as high as this.
uint32_t ht_ledger_id_limit(void);

// The offset in bytes at which the records begin.
uint64_t ht_ledger_first_record(void);

// Both queries need the lock.
bool ht_ledger_has_record(uint32_t id);
uint64_t ht_ledger_bytes(void);
