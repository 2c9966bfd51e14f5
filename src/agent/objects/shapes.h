// The element types and shapes of the arrays and tables of numpy, pandas, Arrow, polars and torch.
//
// None of their code may run, and only numpy's ABI fixes its structs. So the others are found by patterns that have
// held over their releases, every pointer is checked, and an object that fits no pattern gets no shape.
#pragma once

#include "agent/objects/types.h"

// A type's `shape_reader` is 0 until it has been looked for.
enum { HT_NO_SHAPE = 1 };

uint32_t ht_shaped_type(const void *object, const struct ht_type *type);

// Whether it is pandas' DataFrame or Series, whose arrays are only its storage. Needs ht_shaped_type first.
bool ht_is_table(const struct ht_type *type);

// The graph's type for an object.
HT_INLINE uint32_t ht_graph_type_of(const void *object, const struct ht_type *type) {
    return ht_likely(type->shape_reader == HT_NO_SHAPE) ? type->id : ht_shaped_type(object, type);
}
