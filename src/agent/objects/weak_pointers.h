// Recognises the words in a Python process that point to something without holding it.
#pragma once

#include "agent/objects/known_blocks.h"

// For a block that is no living object: whether it is a dead one, or a dead dict's keys, kept for use again. Such a
// block still has the pointers to the objects that it held.
bool ht_is_in_free_list(struct ht_known_block block);

// For a word that points to an object: whether it is past the end of one of Python's free lists.
bool ht_is_spent_free_list_entry(const uintptr_t *address);

// Whether the block is a node of pybind11's table of instances. Only its first word, the link, holds anything.
bool ht_is_registry_node(struct ht_known_block block);
