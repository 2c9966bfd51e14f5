#include "agent/objects/ndarray.h"

bool ht_ndarray_is_whole(const void *array) {
    return ht_body_pointer(array, HT_NDARRAY_DATA) && (ht_body_pointer(array, HT_NDARRAY_DIMENSIONS) ||
                                                       !ht_body_field(uint32_t, array, HT_NDARRAY_DIMENSION_COUNT));
}

struct ht_ndarray_data ht_ndarray_data(const void *array) {
    if (!ht_ndarray_is_whole(array) || !(ht_body_field(uint32_t, array, HT_NDARRAY_FLAGS) & HT_NDARRAY_OWNS_DATA))
        return (struct ht_ndarray_data){0};
    const size_t *dimensions = ht_body_pointer(array, HT_NDARRAY_DIMENSIONS);
    const ptrdiff_t *strides = ht_body_pointer(array, HT_NDARRAY_STRIDES);
    bool holds_objects = ht_body_field(char, ht_body_pointer(array, HT_NDARRAY_DTYPE), HT_DTYPE_KIND) == 'O';
    // Data that an array owns is dense in some order of its dimensions. This needs no item size, which numpy 2 moved.
    size_t size = holds_objects ? sizeof(void *) : 1;
    for (size_t i = 0; size && i < ht_body_field(uint32_t, array, HT_NDARRAY_DIMENSION_COUNT); i++)
        size = dimensions[i] ? ht_max(size, dimensions[i] * (size_t)ht_max(strides[i], 0)) : 0;
    return (struct ht_ndarray_data){ht_body_pointer(array, HT_NDARRAY_DATA), size, holds_objects};
}
