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

// Any version of a symbol that the object itself defines with this value; else NULL. For a value of 0 it is the default
// version, or an old one if there is no default.
const ElfW(Sym) *ht_symbol_valued(const struct link_map *map, const char *name, uintptr_t value);

static inline const ElfW(Sym) *ht_symbol_in(const struct link_map *map, const char *name) {
    return ht_symbol_valued(map, name, 0);
}

// Whether the object uses a symbol of this name that another must define.
bool ht_imports(const struct link_map *map, const char *name);

void ht_each_exported_function(const struct link_map *map,
                               void visit(void *context, const char *name, uintptr_t address), void *context);

// Whether a symbol or a version that the object defines or needs has a name that ends so.
bool ht_mentions(const struct link_map *map, const char *name);

// NULL if `map` is, or does not define the name.
void *ht_address_in(const struct link_map *map, const char *name);

// The first object from `first` on that defines `name`, or NULL.
const struct link_map *ht_definer_of(const struct link_map *first, const char *name);

// The first definition of `name` from `first` on, or NULL.
static inline void *ht_address_from(const struct link_map *first, const char *name) {
    return ht_address_in(ht_definer_of(first, name), name);
}

// The C library, if it is `first` or comes after it; else NULL.
const struct link_map *ht_libc_from(const struct link_map *first);
bool ht_is_libc(const struct link_map *map);

const struct link_map *ht_own_link(void);

// The copy of libheaptide.so that was loaded before this one, which then does all the work. Usually NULL.
const struct link_map *ht_other_agent(void);

// A statically linked program may have none.
extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak)); // NOLINT
