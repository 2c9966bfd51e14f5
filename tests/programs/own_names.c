// Loads an allocator and calls it by its own names. Arguments: the library, and the prefix of those names.
#include <dlfcn.h>

#include "program.h"

static void *library;
static const char *prefix;

static void *function(const char *name) {
    char full[64];
    snprintf(full, sizeof full, "%s%s", prefix, name);
    void *address = dlsym(library, full);
    CHECK(address);
    return address;
}

static void *(*own_malloc)(size_t), *(*own_calloc)(size_t, size_t), *(*own_realloc)(void *, size_t);
static void *(*own_memalign)(size_t, size_t), (*own_free)(void *);
static int (*own_posix_memalign)(void **, size_t, size_t);

STEP void scratch(void) {
    for (int i = 0; i < 64; i++)
        own_free(keep(memset(own_malloc(MIB), 1, MIB)));
}

STEP void keep_small(void) {
    for (int i = 0; i < 100000; i++)
        keep(own_malloc(160));
}

STEP void keep_each_kind(void) {
    void *aligned;
    CHECK(own_posix_memalign(&aligned, PAGE, MIB) == 0);
    keep(own_calloc(2, MIB));
    keep(own_memalign(PAGE, 4 * MIB));
    void *grown = own_realloc(own_malloc(MIB), 8 * MIB);
    CHECK(!own_realloc(grown, SIZE_MAX / 2));
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    library = dlopen(argv[1], RTLD_LAZY);
    CHECK(library);
    prefix = argv[2];
    own_malloc = function("malloc");
    own_calloc = function("calloc");
    own_realloc = function("realloc");
    own_memalign = function("memalign");
    own_posix_memalign = function("posix_memalign");
    own_free = function("free");
    scratch();
    keep_small();
    keep_each_kind();
    return 0;
}
