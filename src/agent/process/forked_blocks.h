// Gives a forked child a list of the blocks that it is born with, so that the recorder can tell whose pages it copies.
// The parent makes the list in scratch memory, which the child inherits and moves to its own ledger.
#pragma once

#include "base/hash.h"

// A sampled Python object is padded, and so lies in malloc's pages, away from the objects that it stands for. This word
// of its padding holds the address that it would have had, scrambled so that no scan for pointers follows it.
enum { HT_HOME_OFFSET = 504 };

static inline void ht_padded_block_set_home(void *block, const void *home) {
    *(uintptr_t *)((char *)block + HT_HOME_OFFSET) = (uintptr_t)home ^ ht_hash_mix((uintptr_t)block);
}

// Before the fork.
void ht_forked_blocks_list(void);

// After the fork, in the parent and, once its agent has started, in the child. The child is guarded.
void ht_forked_blocks_drop(void);
void ht_forked_blocks_adopt(void);
