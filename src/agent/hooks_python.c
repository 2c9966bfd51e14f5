// CPython's three allocator domains. One layer must own each request:
//
// - Over plain pymalloc, the hooks count requests of 1 to 512 bytes and leave the rest to malloc's hooks.
// - Over mimalloc or a debug allocator, they count every request, and keep the layers beneath them quiet.
// - Over plain malloc there is nothing to hook.
//
// A hook keeps the `context` of the allocator that it replaces, since another thread may pair it with the old
// functions.
#include <sys/mman.h>

#include "agent/blocks.h"
#include "agent/hooks.h"
#include "agent/python.h"

enum domain { RAW, MEM, OBJECT, DOMAINS };
enum { LARGEST_SMALL = 512 };

// PyMemAllocatorEx and PyObjectArenaAllocator.
struct allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};

static struct {
    const char *(*allocator_name)(void); // NULL once anything has hooked a domain.
    void (*get_allocator)(enum domain, struct allocator *);
    void (*set_allocator)(enum domain, struct allocator *);
    struct ht_object object;
    bool is_mimalloc, has_checked_hooks;
} python;

static struct allocator beneath[DOMAINS];
static struct arena_allocator arenas;

// A sampled small object is requested at this size. From 513 bytes it comes from malloc, whose hook then sees it freed,
// so that pymalloc's free needs no hook at all. It is 0 where samples are too frequent to afford the memory.
static size_t padded_size;

static enum ht_allocator allocator_of(enum domain domain) {
    return (enum ht_allocator)(HT_ALLOCATOR_PYTHON_RAW + domain);
}

// Evaluates a call with the layers beneath kept quiet.
#define QUIETLY(call)                                                                                                  \
    ({                                                                                                                 \
        bool was_busy = ht_tls.busy;                                                                                   \
        ht_set_busy(true);                                                                                             \
        void *quiet_result = (call);                                                                                   \
        ht_set_busy(was_busy);                                                                                         \
        quiet_result;                                                                                                  \
    })

HT_INLINE void *allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    return zeroed ? beneath[domain].calloc(context, 1, size) : beneath[domain].malloc(context, size);
}

static HT_NOINLINE void *allocate_slowly(void *context, size_t size, enum domain domain, bool zeroed) {
    if (!ht_enter_for(size))
        return QUIETLY(allocate(domain, context, size, zeroed));
    void *block = allocate(domain, context, ht_max(size, padded_size), zeroed);
    ht_block_record(block, size, allocator_of(domain), HT_CALLER());
    ht_leave();
    return block;
}

HT_INLINE void *small_allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    if (ht_likely(size - 1 >= LARGEST_SMALL || ht_sampler_skips(size)))
        return allocate(domain, context, size, zeroed);
    return allocate_slowly(context, size, domain, zeroed);
}

HT_INLINE void *any_allocate(enum domain domain, void *context, size_t size, bool zeroed) {
    if (ht_likely(ht_sampler_skips(size)))
        return QUIETLY(allocate(domain, context, size, zeroed));
    return allocate_slowly(context, size, domain, zeroed);
}

static HT_NOINLINE void *realloc_slowly(void *context, void *block, size_t size, enum domain domain) {
    struct ht_reallocation reallocation = ht_reallocation_begin(block, size);
    void *result = beneath[domain].realloc(context, block, reallocation.is_picked ? ht_max(size, padded_size) : size);
    return ht_reallocation_end(&reallocation, result, size, allocator_of(domain), HT_CALLER());
}

// A block may move between pymalloc and malloc here, so this owns requests of every size.
HT_INLINE void *any_realloc(enum domain domain, void *context, void *block, size_t size) {
    if (ht_likely(!ht_block_may_be_recorded(block) && ht_sampler_skips(size)))
        return QUIETLY(beneath[domain].realloc(context, block, size));
    return realloc_slowly(context, block, size, domain);
}

static HT_NOINLINE void free_slowly(void *context, void *block, enum domain domain) {
    ht_block_note_free(block);
    beneath[domain].free(context, block);
}

HT_INLINE void any_free(enum domain domain, void *context, void *block) {
    if (ht_unlikely(ht_block_may_be_recorded(block)))
        free_slowly(context, block, domain);
    else
        beneath[domain].free(context, block);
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

static const struct allocator small_hooks[DOMAINS] = {HOOKS(small, MEM), HOOKS(small, OBJECT)};
static const struct allocator any_hooks[DOMAINS] = {HOOKS(any, RAW), HOOKS(any, MEM), HOOKS(any, OBJECT)};

static void hook_domains(void) {
    const char *name = python.allocator_name();
    if (!name || strcmp(name, "malloc") == 0)
        return;
    bool is_pymalloc = strcmp(name, "pymalloc") == 0;
    bool samples_are_rare = ht_settings.level == HT_LEVEL_SAMPLE && ht_settings.sample_bytes >= 16 * HT_KIB &&
                            ht_settings.track_above_bytes > LARGEST_SMALL;
    padded_size = is_pymalloc && samples_are_rare ? LARGEST_SMALL + 1 : 0;
    python.is_mimalloc = strncmp(name, "mimalloc", strlen("mimalloc")) == 0;
    for (enum domain domain = is_pymalloc ? MEM : RAW; domain < DOMAINS; domain++) {
        python.get_allocator(domain, &beneath[domain]);
        struct allocator hooks = (is_pymalloc ? small_hooks : any_hooks)[domain];
        hooks.context = beneath[domain].context;
        if (padded_size)
            hooks.free = beneath[domain].free;
        python.set_allocator(domain, &hooks);
    }
}

// Arenas, and the chunks that hold frames, are capacity. PYTHONMALLOC and -X dev discard the domains' hooks during
// start-up but not this one, and the first arena is asked for just after that.
static void *allocate_arena(void *context, size_t size) {
    if (!ht_load(python.has_checked_hooks) && !ht_exchange(python.has_checked_hooks, true))
        hook_domains();
    return QUIETLY(arenas.allocate(context, size));
}

// Finalization frees the frames of daemon threads through here, perhaps before any sampled block.
static void free_arena(void *context, void *arena, size_t size) {
    if (ht_enter()) {
        ht_python_watch();
        ht_leave();
    }
    if (ht_load(ht_python.last_seen)) // The program may start Python again.
        ht_store(python.has_checked_hooks, false);
    arenas.free(context, arena, size);
}

bool ht_hook_python_allocators(const struct ht_object *object, unsigned minor) {
    void (*get_arenas)(struct arena_allocator *) = ht_address_in(object->map, "PyObject_GetArenaAllocator");
    void (*set_arenas)(struct arena_allocator *) = ht_address_in(object->map, "PyObject_SetArenaAllocator");
    python.allocator_name = ht_address_in(object->map, "_PyMem_GetCurrentAllocatorName");
    python.get_allocator = ht_address_in(object->map, "PyMem_GetAllocator");
    python.set_allocator = ht_address_in(object->map, "PyMem_SetAllocator");
    if (!get_arenas || !set_arenas || !python.allocator_name || !python.get_allocator || !python.set_allocator)
        return false;
    python.object = *object;
    // Until 3.12 has started, the lock that it takes to name its allocator does not exist. The first arena is soon
    // enough.
    int (*is_initialized)(void) = ht_address_in(object->map, "Py_IsInitialized");
    if (minor != 12 || (is_initialized && is_initialized()))
        hook_domains();
    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, allocate_arena, free_arena});
    return true;
}

// The mmap module may be in the same file as mimalloc, but gives neither a hint nor, unless it is told to, this flag.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags) {
    return python.is_mimalloc && ht_object_holds(&python.object, caller) && (hint || flags & MAP_NORESERVE);
}
