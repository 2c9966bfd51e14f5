// The struct of numpy's arrays.
#pragma once

#include "agent/objects/interpreter.h"

// Offsets from the end of the object header. numpy's ABI fixes them, in versions 1 and 2.
enum {
    HT_NDARRAY_DATA = 0,
    HT_NDARRAY_DIMENSION_COUNT = 8,
    HT_NDARRAY_DIMENSIONS = 16,
    HT_NDARRAY_STRIDES = 24,
    HT_NDARRAY_BASE = 32,
    HT_NDARRAY_DTYPE = 40,
    HT_NDARRAY_FLAGS = 48,
    HT_NDARRAY_OWNS_DATA = 4,
    HT_DTYPE_SCALAR_TYPE = 0,
    HT_DTYPE_KIND = 8,
};

// numpy lets an array be without its dimensions or its data while it allocates them, also when it reshapes one.
bool ht_ndarray_is_whole(const void *array);

// The data that the array owns. It is empty for a view.
struct ht_ndarray_data {
    const void *start;
    size_t size;
    bool holds_objects;
};

struct ht_ndarray_data ht_ndarray_data(const void *array);
