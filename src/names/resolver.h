// Finds the names of native frames, and the text of source lines, on a thread of its own so that ticks stay on time.
#pragma once

#include <pthread.h>

#include "symbols/source_lines.h"
#include "symbols/symbolizer.h"

// A module's file, opened when it was first seen because it may be replaced later.
struct ht_resolver_module;

struct ht_resolved_place {
    char *function, *file, *source;
    uint32_t line;
};

struct ht_lookup {
    uint32_t subject;                  // The caller's id for what is looked up.
    struct ht_resolver_module *module; // NULL to ask for the source of the one place that is given.
    uint32_t address;
    int64_t loaded_ns;                          // Without a module: see ht_proc_load_time.
    bool is_repeated;                           // The caller has looked this source up before.
    HT_VECTOR(struct ht_resolved_place) places; // Outermost first. The strings are owned.
};

typedef HT_VECTOR(struct ht_lookup) ht_lookups;

// The caller may set up `symbolizer` before the first lookup. From then on it belongs to the thread.
struct ht_resolver {
    struct ht_symbolizer *symbolizer;
    struct ht_source_lines *lines; // NULL if source is not stored.
    HT_VECTOR(struct ht_resolver_module *) modules;
    int64_t start_unix_ns;

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    // Under the lock.
    ht_lookups open, answered;
    bool is_ending;
};

struct ht_resolver *ht_resolver_create(bool reads_source);
void ht_resolver_destroy(struct ht_resolver *resolver);

// For a program in a container: `root` is its "/", and stays open. Call it before asking anything.
void ht_resolver_use_root(struct ht_resolver *resolver, int root);

// Takes over `fd`, which may be -1. Returns the index in `modules`.
uint32_t ht_resolver_add_module(struct ht_resolver *resolver, int fd, const char *path, const char *build_id);

// Takes the lookups that are in `lookups`, and leaves those that have been answered there instead.
void ht_resolver_exchange(struct ht_resolver *resolver, ht_lookups *lookups, bool waits_for_all);

// Frees most of its memory, once it has waited for all and will be asked no more. Any thread may call it.
void ht_resolver_forget_files(struct ht_resolver *resolver);

void ht_lookup_deinit(struct ht_lookup *lookup);
