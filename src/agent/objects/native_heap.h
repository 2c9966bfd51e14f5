// Follows guessed pointers through native blocks, as LeakSanitizer does: any aligned word that points to a block, or
// into one, holds it.
//
// The work goes in rounds, from the surest sources to the least sure, and a block stays with the first round that
// reaches it. Within a round, the blocks that one source alone reaches are one group, and those that several reach are
// grouped by the first two. So the graph grows with the sources and not with the blocks, and a block is read at most
// twice.
#pragma once

#include "agent/objects/folding.h"
#include "agent/objects/known_blocks.h"

// Whether the word leads to anything that this round may hold. It spares making a label for nothing.
bool ht_native_is_wanted(uintptr_t word);
bool ht_native_leads_to_object(uintptr_t word);

// Holds what a word of a root leads to. The words with one label are one source.
void ht_native_hold(uint32_t label, uintptr_t word);

// Ends the round. Then follows the Python objects that are held, and the native memory behind those, until all is done.
void ht_native_follow(void);

// Holds the blocks that only doubtful pointers lead to.
void ht_native_hold_doubtful(void);

// The Python object whose block this is, or NULL.
const void *ht_object_in_block(struct ht_known_block block);

struct ht_native_group {
    uint32_t node;
    uint32_t owner_type; // If not 0, that of all the blocks: a Python object's native memory counts as its own.
    bool is_shared;
};

// Adds a block's bytes and lines to the graph by the time of the next ht_native_flush.
void ht_native_add_block(struct ht_native_group group, struct ht_known_block block, bool is_counted);
void ht_native_flush(void);
