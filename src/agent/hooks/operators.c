// The C++ operators of jemalloc, tcmalloc and mimalloc.
//
// libstdc++'s operators call malloc, and need no hooks. Exporting these names would displace a plugin's own operators,
// so they are redirected only where they exist.
#include "agent/hooks/parts.h"

static struct {
    void *(*new)(size_t);
    void *(*new_nothrow)(size_t, const void *);
    void *(*new_aligned)(size_t, size_t);
    void *(*new_aligned_nothrow)(size_t, size_t, const void *);
} original;

// Only after a failure do these go on to the real operator, which calls the new-handler and throws.
static void *operator_new(size_t size) {
    void *block = malloc(size);
    return block ? block : original.new(size);
}

static void *operator_new_nothrow(size_t size, const void *tag) {
    void *block = malloc(size);
    return block ? block : original.new_nothrow(size, tag);
}

static void *operator_new_aligned(size_t size, size_t alignment) {
    void *block = memalign(alignment, size);
    return block ? block : original.new_aligned(size, alignment);
}

static void *operator_new_aligned_nothrow(size_t size, size_t alignment, const void *tag) {
    void *block = memalign(alignment, size);
    return block ? block : original.new_aligned_nothrow(size, alignment, tag);
}

// Every form has the block first.
static void operator_delete(void *block) {
    free(block);
}

// clang-format off
#define NEW(suffix, form) {"_Znwm" suffix, operator_##form, (void **)&original.form}, {"_Znam" suffix, operator_##form}
#define DELETE(suffix) {"_ZdlPv" suffix, operator_delete}, {"_ZdaPv" suffix, operator_delete}

static struct ht_redirection redirections[] = {
    NEW("", new), NEW("RKSt9nothrow_t", new_nothrow),
    NEW("St11align_val_t", new_aligned), NEW("St11align_val_tRKSt9nothrow_t", new_aligned_nothrow),
    DELETE(""), DELETE("m"), DELETE("RKSt9nothrow_t"),
    DELETE("St11align_val_t"), DELETE("mSt11align_val_t"), DELETE("St11align_val_tRKSt9nothrow_t"),
};
// clang-format on

void ht_redirect_operators(const struct link_map *allocator, bool on) {
    ht_redirect(redirections, HT_COUNT(redirections), allocator, on);
}
