// Built under two names, so that one library can take another's address.
#include "program.h"

#ifndef NAME
#define NAME first_plugin
#endif

STEP void *NAME(void) {
    return hold(4 * MIB);
}

void *plugin_allocate(void) { // NOLINT(misc-use-internal-linkage)
    return keep(NAME());
}
