// A library that allocates 1 MiB when it is loaded, called and unloaded: the first and the last under the loader's
// lock.
#include "program.h"

// The first use in a thread allocates too.
static __thread char scratch[4 * KIB];

__attribute__((constructor)) static void plugin_load(void) {
    churn(1, MIB);
}

__attribute__((destructor)) static void plugin_unload(void) {
    churn(1, MIB);
}

STEP void plugin_work(void) {
    churn(1, MIB);
}

void plugin_call(void) {
    keep(scratch);
    plugin_work();
}

// For Python to call: native frames on both sides of Python ones.
void plugin_call_back(void (*callback)(void)) {
    callback();
    keep(scratch);
}
