// Reads the dynamic loader's list of objects, and their symbol tables. Unlike dlsym and dl_iterate_phdr it takes no
// lock, allocates nothing and leaves dlerror alone.
#pragma once

#include <link.h>

#include "base/compiler.h"

struct ht_object {
    const struct link_map *map;
    const ElfW(Phdr) *segments;
    size_t segment_count;
    uintptr_t start, end;
};

// The objects of the first namespace, in the order in which those that the program started with are searched.
#define ht_each_link(map) for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) // NOLINT

bool ht_object_describe(const struct link_map *map, struct ht_object *object);

HT_INLINE bool ht_object_holds(const struct ht_object *object, uintptr_t address) {
    return address - object->start < object->end - object->start;
}

const ElfW(Phdr) *ht_object_segment(const struct ht_object *object, uint32_t type);

// The value of an entry in the dynamic section, or the address that it gives. 0 if there is none.
uintptr_t ht_dynamic_value(const struct link_map *map, int64_t tag);
uintptr_t ht_dynamic_address(const struct link_map *map, int64_t tag);

// The default version of a symbol that the object itself defines, or NULL.
const ElfW(Sym) *ht_symbol_in(const struct link_map *map, const char *name);
void *ht_address_in(const struct link_map *map, const char *name);

// The first object from `first` on that defines `name`, or NULL.
const struct link_map *ht_definer_of(const struct link_map *first, const char *name);

const struct link_map *ht_own_link(void);
