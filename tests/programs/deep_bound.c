// A host, and with -DPLUGIN the library that it opens with RTLD_DEEPBIND. With -DEARLY it is a library that opens the
// plugin from its constructor. The host's arguments are the plugin and a scenario. It first waits for its input to end.
#include <dlfcn.h>
#include <malloc.h>

#include "program.h"

#define LARGE (512 * KIB)

#ifdef PLUGIN

void plugin_consume(void *block, void *mapping) {
    free(block);
    munmap(mapping, LARGE);
}

// It keeps 7 large blocks and 4,096,000 bytes of small ones, and prints the sizes that tell one allocator from another.
void plugin_keep(void) {
    void *blocks[] = {malloc(LARGE),
                      calloc(LARGE, 1),
                      realloc(keep(malloc(LARGE / 2)), LARGE),
                      memalign(64, LARGE),
                      aligned_alloc(64, LARGE),
                      valloc(LARGE),
                      NULL};
    CHECK(posix_memalign(&blocks[COUNT(blocks) - 1], 64, LARGE) == 0);
    keep(blocks);
    for (int i = 0; i < 4096; i++)
        hold(1000);
    free(hold(LARGE));
    void *small = malloc(1);
    dprintf(1, "%zu\n", malloc_usable_size(small));
    free(small);
}

#elif defined EARLY

__attribute__((constructor)) static void open_early(__attribute__((unused)) int argc, char **argv) {
    CHECK(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND));
}

#else

void __libc_free(void *block); // NOLINT

STEP void *make_message(void) {
    return hold(LARGE);
}

STEP void *map_message(void) {
    return map_anonymous(LARGE);
}

int main(__attribute__((unused)) int argc, char **argv) {
    void *plugin = dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND);
    CHECK(plugin);
    void (*consume)(void *, void *) = dlsym(plugin, "plugin_consume");
    consume(NULL, NULL); // These two are now bound, and the others are not yet.
    dprintf(1, "ready\n");
    for (char letter; read(0, &letter, 1) > 0;)
        continue;
    if (strcmp(argv[2], "share") == 0) {
        consume(make_message(), map_message());
        __libc_free(make_message());
        ((void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "free"))(make_message());
    } else {
        consume(NULL, map_message());
    }
    ((void (*)(void))dlsym(plugin, "plugin_keep"))();
    void *small = malloc(1);
    dprintf(1, "%zu\n", malloc_usable_size(small));
    free(small);
}

#endif
