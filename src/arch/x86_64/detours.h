// Rust calls C through slots here, so no code is ever patched.
#pragma once

#include "base/compiler.h"

enum { HT_NEEDS_DETOURS = false, HT_DETOUR_REACH = 0 };

struct ht_detour {
    uint32_t way_in, way_on;
};

static inline uint32_t ht_detour_write(__attribute__((unused)) struct ht_detour *detour,
                                       __attribute__((unused)) uintptr_t function,
                                       __attribute__((unused)) uintptr_t hook) {
    return 0;
}
