// CPython's three allocator domains. One layer must own each request:
//
// - Over plain pymalloc, the hooks count requests of 1 to 512 bytes and leave the rest to malloc's hooks.
// - Over mimalloc or a debug allocator, they count every request, and set the guard for the layers beneath.
// - Over plain malloc there is nothing to hook.
//
// A hook keeps the `context` of the allocator that it replaces, since another thread may pair it with the old
// functions.
#include "agent/hooks/python.h"

#include "agent/count/fast_path.h"
#include "agent/process/forked_blocks.h"

HT_HOT struct ht_python_domains ht_python_domains;

HT_INLINE size_t size_to_request(size_t size) {
    bool is_padded =
        !ht_load(ht_python_domains.hooks_free) || (ht_load(ht_python_domains.pads_samples) && ht_tls.is_sampled);
    return is_padded ? ht_max(size, LARGEST_SMALL + 1) : size;
}

static enum ht_allocator allocator_of(enum domain domain) {
    return (enum ht_allocator)(HT_ALLOCATOR_PYTHON_RAW + (unsigned)domain);
}

HT_INLINE void *allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    return zeroed ? ht_python_domains.beneath[domain].calloc(context, 1, size)
                  : ht_python_domains.beneath[domain].malloc(context, size);
}

// pymalloc gives a block that has just been freed to the next request, so the sample's kin will lie there.
static void note_home(enum domain domain, void *context, void *padded, size_t size) {
    void *home = allocate(domain, context, size, false);
    ht_padded_block_set_home(padded, home);
    ht_python_domains.beneath[domain].free(context, home);
}

HT_INLINE void *allocate_once(void *context, size_t size, enum domain domain, bool zeroed) {
    if (!ht_enter_for(size))
        return HT_UNTRACKED(allocate(domain, context, size, zeroed));
    size_t requested = size_to_request(size);
    void *block = allocate(domain, context, requested, zeroed);
    if (block && requested != size && size <= HT_HOME_OFFSET)
        note_home(domain, context, block, size);
    ht_block_record(block, size, allocator_of(domain), HT_CALLER());
    ht_leave();
    return block;
}

static HT_NOINLINE void *allocate_slowly(void *context, size_t size, enum domain domain, bool zeroed) {
    return HT_WITH_ROOM(size, false, allocate_once(context, size, domain, zeroed));
}

HT_INLINE void *allocate_fast(void *context, size_t size, enum domain domain, bool zeroed) {
    struct ht_thread *thread = ht_load(ht_python_domains.hooks_free) ? ht_enter_fast_path() : NULL;
    if (!thread)
        return allocate_slowly(context, size, domain, zeroed);
    void *block = allocate(domain, context, size, zeroed);
    return ht_record_fast(thread, block, size, allocator_of(domain), HT_CALLER(), domain != RAW);
}

// Most requests are for objects, and a copy that knows that has fewer registers to save.
static HT_NOINLINE void *malloc_object_fast(void *context, size_t size) {
    return allocate_fast(context, size, OBJECT, false);
}

static HT_NOINLINE void *allocate_other_fast(void *context, size_t size, enum domain domain, bool zeroed) {
    return allocate_fast(context, size, domain, zeroed);
}

HT_INLINE void note_request(enum domain domain) {
    if (domain == OBJECT)
        ht_has_new_block = true;
}

HT_INLINE void *allocate_unskipped(enum domain domain, void *context, size_t size, bool zeroed) {
    note_request(domain);
    return domain == OBJECT && !zeroed ? malloc_object_fast(context, size)
                                       : allocate_other_fast(context, size, domain, zeroed);
}

HT_INLINE void *small_allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    if (ht_unlikely(size - 1 >= LARGEST_SMALL)) {
        note_request(domain);
        return allocate(domain, context, size, zeroed);
    }
    if (ht_likely(ht_sampler_skips(size)))
        return allocate(domain, context, size, zeroed);
    return allocate_unskipped(domain, context, size, zeroed);
}

HT_INLINE void *any_allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    if (ht_likely(ht_sampler_skips(size)))
        return HT_UNTRACKED(allocate(domain, context, size, zeroed));
    if (ht_likely(size <= HT_SHADOW_MAX_SIZE))
        return allocate_unskipped(domain, context, size, zeroed);
    note_request(domain);
    return allocate_slowly(context, size, domain, zeroed); // It may have to be made again; see rlimits.h.
}

static HT_NOINLINE void *realloc_slowly(void *context, void *block, size_t size, enum domain domain) {
    note_request(domain);
    const struct allocator *beneath = &ht_python_domains.beneath[domain];
    return HT_REALLOCATE(block, size, allocator_of(domain),
                         beneath->realloc(context, block, reallocation.is_picked ? size_to_request(size) : size));
}

// A block may move between pymalloc and malloc here, so this owns requests of every size.
HT_INLINE void *any_realloc(enum domain domain, void *context, void *block, size_t size) {
    if (ht_likely(!ht_block_may_be_recorded(block) && ht_sampler_skips(size)))
        return HT_UNTRACKED(ht_python_domains.beneath[domain].realloc(context, block, size));
    return realloc_slowly(context, block, size, domain);
}

static HT_NOINLINE void free_slowly(void *context, void *block, enum domain domain) {
    ht_block_note_free(block);
    ht_python_domains.beneath[domain].free(context, block);
}

HT_INLINE void free_fast(void *context, void *block, enum domain domain) {
    if (ht_free_fast(block))
        ht_python_domains.beneath[domain].free(context, block);
    else
        free_slowly(context, block, domain);
}

static HT_NOINLINE void free_object_fast(void *context, void *block) {
    free_fast(context, block, OBJECT);
}

static HT_NOINLINE void free_other_fast(void *context, void *block, enum domain domain) {
    free_fast(context, block, domain);
}

HT_INLINE void any_free(enum domain domain, void *context, void *block) {
    if (ht_likely(!ht_block_may_be_recorded(block)))
        ht_python_domains.beneath[domain].free(context, block);
    else if (domain == OBJECT)
        free_object_fast(context, block);
    else
        free_other_fast(context, block, domain);
}

// Python has checked that calloc's product does not overflow.
#define DEFINE_HOOKS(sizes, domain)                                                                                    \
    static void *sizes##_malloc_##domain(void *context, size_t size) {                                                 \
        return sizes##_allocate(domain, context, size, false);                                                         \
    }                                                                                                                  \
    static void *sizes##_calloc_##domain(void *context, size_t count, size_t size) {                                   \
        return sizes##_allocate(domain, context, count * size, true);                                                  \
    }                                                                                                                  \
    static void *sizes##_realloc_##domain(void *context, void *block, size_t size) {                                   \
        return any_realloc(domain, context, block, size);                                                              \
    }                                                                                                                  \
    static void sizes##_free_##domain(void *context, void *block) {                                                    \
        any_free(domain, context, block);                                                                              \
    }
#define HOOKS(sizes, domain)                                                                                           \
    [domain] = {NULL, sizes##_malloc_##domain, sizes##_calloc_##domain, sizes##_realloc_##domain, sizes##_free_##domain}

DEFINE_HOOKS(small, MEM)
DEFINE_HOOKS(small, OBJECT)
DEFINE_HOOKS(any, RAW)
DEFINE_HOOKS(any, MEM)
DEFINE_HOOKS(any, OBJECT)

const struct allocator ht_python_small_hooks[DOMAINS] = {HOOKS(small, MEM), HOOKS(small, OBJECT)};
const struct allocator ht_python_any_hooks[DOMAINS] = {HOOKS(any, RAW), HOOKS(any, MEM), HOOKS(any, OBJECT)};
