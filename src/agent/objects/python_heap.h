// The steps of the walk that concern Python's objects, in their order. Without an interpreter they do nothing.
#pragma once

#include "agent/objects/folding.h"

// Follows the precise references from the modules and the running frames, and then works out which other objects have a
// reference that no object accounts for. Returns whether there is an interpreter.
bool ht_python_walk_roots(const struct ht_walk_request *request);

// Takes a word that may be anything. If it is the address of an object, returns true, and holds the object from the
// node unless it has been reached or all its references are accounted for. So a stale or a weak pointer holds nothing.
// ht_python_follow must follow.
bool ht_python_guess(uint32_t from, uintptr_t word, uint32_t label);

// The object whose block this is, or NULL. A block of the collector's has links before its object.
const void *ht_python_object_in(uintptr_t start, size_t size);

// Is given each word of an extension's object that may point to native memory.
typedef void ht_native_pointer_visitor(const struct ht_opaque *owner, uintptr_t word);

// Follows all that is held, and guesses at the words that tp_traverse does not describe. `visit` may be NULL.
void ht_python_follow(ht_native_pointer_visitor *visit);

// Guesses at the values that running frames are computing, and at the threads' states.
void ht_python_hold_temporaries(void);

// Holds the objects that have a reference from nowhere that the walk has seen. Call it after the garbage for the lost.
void ht_python_hold_unexplained(enum ht_graph_root root);

// Holds, from HT_GRAPH_GARBAGE, the objects that the collector would free.
void ht_python_hold_garbage(void);
