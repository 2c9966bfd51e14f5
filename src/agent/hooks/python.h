// What the hooks on CPython's allocators share with the code that installs them.
#pragma once

#include "agent/loader/loader.h"
#include "stack/python_layout.h"

enum domain { RAW, MEM, OBJECT, DOMAINS };
enum { LARGEST_SMALL = 512 };

// PyMemAllocatorEx.
struct allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

struct ht_python_domains {
    struct allocator beneath[DOMAINS];
    // A small object that is requested at 513 bytes comes from malloc, whose hook then sees it freed. Where samples are
    // rare they are padded so, and pymalloc's free needs no hook at all.
    bool pads_samples, hooks_free;
};

extern HT_HIDDEN struct ht_python_domains ht_python_domains;

// For plain pymalloc over malloc, and for any allocator.
extern HT_HIDDEN const struct allocator ht_python_small_hooks[DOMAINS], ht_python_any_hooks[DOMAINS];

// Set when the thread asks for an object's block, so that the object which follows is not taken for a recycled one.
extern HT_HIDDEN __thread bool ht_has_new_block __attribute__((tls_model("initial-exec")));

// `type_holder` is the first object that may define the interpreter's types.
void ht_free_lists_adopt(const struct link_map *python, const struct link_map *type_holder,
                         const struct ht_python_layout *layout);

// Begins or ceases to follow recycled objects, if the calling thread is running Python; otherwise a later call does.
// On a free-threaded build that stops all other threads, which needs `may_wait`.
void ht_free_lists_update(bool may_wait);
