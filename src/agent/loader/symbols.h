// Goes through an object's dynamic symbols, where loader.h looks up single names.
#pragma once

#include "agent/loader/loader.h"

// Whether the object uses a symbol of this name that another must define.
bool ht_imports(const struct link_map *map, const char *name);

void ht_each_exported_function(const struct link_map *map,
                               void visit(void *context, const char *name, uintptr_t address), void *context);
