#include "names/resolver.h"

#include <sys/stat.h>

#include "base/clock.h"

struct ht_resolver_module {
    int fd;
    char *path, *build_id;
    int64_t built_ns;          // When its file was made or put in place.
    struct ht_module *symbols; // Made by whoever answers.
};

struct ht_resolver *ht_resolver_create(bool reads_source) {
    struct ht_resolver *resolver = ht_new(struct ht_resolver, 1);
    *resolver = (struct ht_resolver){.symbolizer = ht_symbolizer_create(),
                                     .lines = reads_source ? ht_source_lines_create() : NULL,
                                     .start_unix_ns = ht_clock_ns(CLOCK_REALTIME),
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .wake = PTHREAD_COND_INITIALIZER};
    return resolver;
}

void ht_resolver_use_root(struct ht_resolver *resolver, int root) {
    ht_symbolizer_use_root(resolver->symbolizer, root);
    if (resolver->lines)
        ht_source_lines_use_root(resolver->lines, root);
}

uint32_t ht_resolver_add_module(struct ht_resolver *resolver, int fd, const char *path, const char *build_id) {
    struct ht_resolver_module *module = ht_new(struct ht_resolver_module, 1);
    struct stat status;
    int64_t built_ns = fstat(fd, &status) ? resolver->start_unix_ns : ht_timespec_ns(status.st_ctim);
    *module = (struct ht_resolver_module){fd, ht_copy_text(path), ht_copy_text(build_id), built_ns};
    return (uint32_t)ht_vector_push(&resolver->modules, module);
}

void ht_lookup_deinit(struct ht_lookup *lookup) {
    ht_vector_each (place, &lookup->places) {
        free(place->function);
        free(place->file);
        free(place->source);
    }
    ht_vector_free(&lookup->places);
}

static void answer(struct ht_resolver *resolver, struct ht_lookup *lookup) {
    struct ht_resolver_module *module = lookup->module;
    ht_auto_vector ht_locations locations = {0};
    if (module && !module->symbols)
        module->symbols =
            ht_symbolizer_add(resolver->symbolizer, ht_take_fd(&module->fd), module->path, module->build_id);
    if (module)
        ht_symbolizer_look_up(resolver->symbolizer, module->symbols, lookup->address, &locations);
    ht_vector_each (location, &locations)
        ht_vector_push(&lookup->places, (struct ht_resolved_place){.function = ht_copy_text(location->function),
                                                                   .file = ht_copy_text(location->file),
                                                                   .line = location->line});
    struct ht_code_age age = {lookup->loaded_ns, INT64_MAX, lookup->loaded_ns < resolver->start_unix_ns};
    if (module)
        age = (struct ht_code_age){ht_max(resolver->start_unix_ns, module->built_ns), module->built_ns};
    ht_vector_each (place, &lookup->places)
        if (resolver->lines && place->line)
            place->source = ht_copy_text(ht_source_line(resolver->lines, place->file, place->line, age));
}

static void move_all(ht_lookups *to, ht_lookups *from) {
    ht_vector_each (lookup, from)
        ht_vector_push(to, *lookup);
    from->count = 0;
}

// Answers until there is no lookup left and the end has been asked for.
static void *serve(void *context) {
    struct ht_resolver *resolver = context;
    ht_auto_vector ht_lookups batch = {0};
    pthread_mutex_lock(&resolver->lock);
    while (resolver->open.count || !resolver->is_ending) {
        if (!resolver->open.count)
            pthread_cond_wait(&resolver->wake, &resolver->lock);
        move_all(&batch, &resolver->open);
        if (resolver->lines)
            ht_source_lines_begin_round(resolver->lines);
        ht_vector_each (lookup, &batch) {
            pthread_mutex_unlock(&resolver->lock);
            answer(resolver, lookup);
            pthread_mutex_lock(&resolver->lock);
            ht_vector_push(&resolver->answered, *lookup);
        }
        batch.count = 0;
    }
    pthread_mutex_unlock(&resolver->lock);
    return NULL;
}

void ht_resolver_exchange(struct ht_resolver *resolver, ht_lookups *lookups, bool waits_for_all) {
    if (lookups->count && !resolver->has_thread && !waits_for_all)
        resolver->has_thread = pthread_create(&resolver->thread, NULL, serve, resolver) == 0;
    pthread_mutex_lock(&resolver->lock);
    if (lookups->count || waits_for_all)
        pthread_cond_signal(&resolver->wake);
    move_all(&resolver->open, lookups);
    resolver->is_ending = waits_for_all;
    move_all(lookups, &resolver->answered);
    pthread_mutex_unlock(&resolver->lock);
    if (!waits_for_all)
        return;
    if (resolver->has_thread)
        pthread_join(resolver->thread, NULL);
    else
        serve(resolver);
    resolver->has_thread = resolver->is_ending = false;
    move_all(lookups, &resolver->answered);
}

void ht_resolver_forget_files(struct ht_resolver *resolver) {
    ht_symbolizer_destroy(resolver->symbolizer);
    ht_source_lines_destroy(resolver->lines);
    resolver->symbolizer = NULL;
    resolver->lines = NULL;
}

void ht_resolver_destroy(struct ht_resolver *resolver) {
    ht_auto_vector ht_lookups left = {0};
    ht_resolver_exchange(resolver, &left, true);
    ht_vector_each (lookup, &left)
        ht_lookup_deinit(lookup);
    ht_resolver_forget_files(resolver);
    ht_vector_each (module, &resolver->modules) {
        ht_close_at(&(*module)->fd);
        free((*module)->path);
        free((*module)->build_id);
        free(*module);
    }
    ht_vector_free(&resolver->modules);
    ht_vector_free(&resolver->open);
    ht_vector_free(&resolver->answered);
    free(resolver);
}
