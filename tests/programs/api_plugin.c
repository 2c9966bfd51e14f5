// A library that reaches malloc in each way that the loader can bind it.
#include <dlfcn.h>

#include "program.h"

static void *(*volatile stored_malloc)(size_t) = malloc;

// Leaves two blocks of `size` bytes.
void plugin_allocate(size_t size) {
    churn(1, size);
    keep(malloc(size));
    keep(stored_malloc(size));
}

// The loader searches by the caller's RUNPATH.
void *plugin_open(const char *name) {
    return keep(dlopen(name, RTLD_LAZY));
}

// The loader searches from the caller on.
void *plugin_find_next(const char *name) {
    return keep(dlsym(RTLD_NEXT, name));
}
