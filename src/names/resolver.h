// Finds the names of native frames, and the text of source lines, on a thread of its own so that ticks stay on time.
#pragma once

#include "base/vector.h"

struct ht_resolver;

// A module's file, opened when it was first seen because it may be replaced later.
struct ht_resolver_module;

struct ht_resolved_place {
    char *function, *file, *source;
    uint32_t line;
};

struct ht_question {
    uint32_t subject;                  // The asker's own id.
    struct ht_resolver_module *module; // NULL to ask for the source of the one place that is given.
    uint32_t address;
    int64_t loaded_ns;                          // Without a module: see load_time.h.
    bool is_repeated;                           // The asker's own note.
    HT_VECTOR(struct ht_resolved_place) places; // Outermost first. The strings are owned.
};

typedef HT_VECTOR(struct ht_question) ht_questions;

struct ht_resolver *ht_resolver_create(bool reads_source);
void ht_resolver_destroy(struct ht_resolver *resolver);

bool ht_resolver_reads_source(const struct ht_resolver *resolver);

// As ht_symbolizer_want_runtime_lines. Call it before asking anything.
void ht_resolver_want_runtime_lines(struct ht_resolver *resolver);

// For a program in a container: `root` is its "/", and stays open. Call it before asking anything.
void ht_resolver_use_root(struct ht_resolver *resolver, int root);

// As ht_symbolizer_offer. Call it before asking anything.
void ht_resolver_offer(struct ht_resolver *resolver, int fd);

// Takes over `fd`, which may be -1.
struct ht_resolver_module *ht_resolver_add_module(struct ht_resolver *resolver, int fd, const char *path,
                                                  const char *build_id);

// Takes the questions that are in `questions`, and leaves those that have been answered there instead.
void ht_resolver_exchange(struct ht_resolver *resolver, ht_questions *questions, bool waits_for_all);

// Frees most of its memory, once it has waited for all and will be asked no more. Any thread may call it.
void ht_resolver_forget_files(struct ht_resolver *resolver);

void ht_question_deinit(struct ht_question *question);
