#include "reader/names.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "symbols/symbolizer.h"

struct known_module {
    char *path, *build_id;
    struct ht_module *module;
};

static struct namer {
    pthread_mutex_t lock;
    struct ht_symbolizer *symbolizer;
    HT_VECTOR(struct known_module) modules;
} namer = {PTHREAD_MUTEX_INITIALIZER};

// Another thread may have been halfway through a lookup.
static void forget_all(void) {
    namer = (struct namer){PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void on_load(void) {
    pthread_atfork(NULL, NULL, forget_all);
}

static struct ht_module *module_of(const char *path, const char *build_id) {
    ht_vector_each (known, &namer.modules)
        if (strcmp(known->path, path) == 0 && strcmp(known->build_id, build_id) == 0)
            return known->module;
    if (!namer.symbolizer)
        namer.symbolizer = ht_symbolizer_create();
    // A file with a build id can be found again by it, which saves keeping a descriptor in the user's process.
    int fd = *build_id ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct ht_module *module = ht_symbolizer_add(namer.symbolizer, fd, path, build_id);
    ht_vector_push(&namer.modules, (struct known_module){ht_copy_text(path), ht_copy_text(build_id), module});
    return module;
}

// Once the room is used up, texts are cut and then empty.
static const char *keep(struct ht_names *names, size_t *used, const char *text) {
    char *copy = names->text + *used;
    (void)snprintf(copy, sizeof names->text - *used, "%s", text);
    *used = ht_min(*used + strlen(text) + 1, sizeof names->text - 1);
    return copy;
}

void heaptide_reader_names(const char *path, const char *build_id, uint64_t address, struct ht_names *names) {
    ht_auto_vector ht_locations locations = {0};
    pthread_mutex_lock(&namer.lock);
    struct ht_module *module = module_of(path, build_id);
    ht_symbolizer_look_up(namer.symbolizer, module, address, &locations);
    names->count = ht_min(locations.count, (size_t)HT_NAMES_MOST);
    for (size_t i = 0, used = 0; i < names->count; i++) {
        const struct ht_location *location = &locations.items[names->count - 1 - i];
        names->places[i].function = keep(names, &used, location->function);
        names->places[i].file = keep(names, &used, location->file);
        names->places[i].line = location->line;
    }
    pthread_mutex_unlock(&namer.lock);
}
