// How much memory an object takes, with the buffers that are its own: a list's items, a dict's table, an array's data.
// The size of a block is the one that the agent recorded, and is worked out from the object where there is none.
#pragma once

#include "agent/objects/types.h"

// Claims the buffers for the node, and joins the sampled blocks to it.
uint64_t ht_object_bytes(const void *object, const struct ht_type *type, uint32_t node);
