// Chooses the hooks for CPython's allocator domains, and keeps them in place while others change the domains too.
#include <sys/mman.h>

#include "agent/core/attachment.h"
#include "agent/core/fence.h"
#include "agent/count/blocks.h"
#include "agent/hooks/hooks.h"
#include "agent/hooks/parts.h"
#include "agent/hooks/python.h"
#include "agent/hooks/python_modules.h"
#include "agent/stacks/python.h"
#include "agent/store/large_blocks.h"

enum { LEAST_ARENA_BYTES = 256 << 10 };

// PyObjectArenaAllocator.
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};

static struct {
    const char *(*allocator_name)(void); // NULL once anything has hooked a domain.
    void (*get_allocator)(enum domain, struct allocator *);
    void (*set_allocator)(enum domain, struct allocator *);
    int (*is_initialized)(void), (*holds_gil)(void);
    struct ht_object object;
    unsigned minor;
    const struct allocator *hooks; // The hooks that are installed, perhaps beneath somebody else's; or NULL.
    enum domain first_hooked;
    bool is_mimalloc, has_checked_hooks;
} python;

static struct arena_allocator arenas;

// tracemalloc keeps the allocators beneath it in a row, has each as a hook's context, and puts them back when it stops.
// Hooks on top of its own would then be lost, so ours go in that row. Returns NULL unless tracemalloc is on top.
static struct allocator *place_beneath_tracemalloc(enum domain domain) {
    struct allocator top[DOMAINS];
    for (enum domain each = RAW; each < DOMAINS; each++)
        python.get_allocator(each, &top[each]);
    uintptr_t row = (uintptr_t)top[MEM].context;
    bool is_tracemalloc = ht_object_holds(&python.object, (uintptr_t)top[OBJECT].malloc) &&
                          ht_object_holds(&python.object, row) &&
                          (uintptr_t)top[RAW].context == row + sizeof(struct allocator) &&
                          (uintptr_t)top[OBJECT].context == row + 2 * sizeof(struct allocator);
    return is_tracemalloc ? top[domain].context : NULL;
}

static struct allocator allocator_in(enum domain domain) {
    struct allocator allocator;
    const struct allocator *place = place_beneath_tracemalloc(domain);
    if (place)
        return *place;
    python.get_allocator(domain, &allocator);
    return allocator;
}

static void set_allocator_in(enum domain domain, struct allocator allocator) {
    struct allocator *place = place_beneath_tracemalloc(domain);
    if (place)
        *place = allocator;
    else
        python.set_allocator(domain, &allocator);
}

// `name` is NULL if something else has hooked the domains, and hides what is beneath it.
static void choose_hooks(const char *name, bool is_starting) {
    python.hooks = ht_python_any_hooks;
    if (name && strcmp(name, "malloc") == 0)
        python.hooks = NULL;
    else if (name && strcmp(name, "pymalloc") == 0)
        python.hooks = ht_python_small_hooks;
    // Somebody else's hook on the raw domain may wait for the GIL, which must not happen inside the gate.
    python.first_hooked = (name || is_starting) && python.hooks == ht_python_any_hooks ? RAW : MEM;
    python.is_mimalloc = name ? strncmp(name, "mimalloc", strlen("mimalloc")) == 0 : python.is_mimalloc;
    for (enum domain domain = RAW; domain < DOMAINS; domain++)
        ht_python_domains.beneath[domain] = allocator_in(domain);
}

static bool is_on_top_of(enum domain domain) {
    return python.hooks && allocator_in(domain).malloc == python.hooks[domain].malloc;
}

static bool are_on_top(void) {
    return is_on_top_of(MEM) && is_on_top_of(OBJECT);
}

// Needs the GIL, and must not be called from inside pymalloc.
static bool objects_reach_a_hook(void) {
    struct allocator top;
    python.get_allocator(OBJECT, &top);
    bool was_guarded = ht_guard();
    bool reaches = HT_REACHES_A_HOOK(top.free(top.context, top.malloc(top.context, 1)));
    ht_set_guard(was_guarded);
    return reaches;
}

// Whoever removes hooks of their own throws away those that were put on top.
static bool were_thrown_away(void) {
    return !are_on_top() && python.is_initialized() && python.holds_gil() && !ht_thread_is_injected() &&
           !objects_reach_a_hook();
}

// pymalloc passes large requests and padded samples to the raw domain. An embedder's own may never call malloc.
static bool raw_was_replaced(void) {
    return python.hooks == ht_python_small_hooks && are_on_top() &&
           allocator_in(RAW).free != ht_python_domains.beneath[RAW].free;
}

static void hook_every_size(bool is_starting) {
    ht_store(ht_python_domains.pads_samples, false);
    ht_python_domains.beneath[RAW] = allocator_in(RAW);
    python.hooks = ht_python_any_hooks;
    python.first_hooked = is_starting ? RAW : MEM;
}

// `is_starting` says that the interpreter has only just begun to allocate, so that nothing can be tracing it yet.
static void hook_domains(bool is_starting) {
    struct ht_python_domains *domains = &ht_python_domains;
    const char *name = python.allocator_name();
    if (!name && python.hooks == ht_python_any_hooks && python.first_hooked == MEM && were_thrown_away())
        python.hooks = NULL;
    bool is_wanted = ht_load(ht_agent.gate) == HT_GATE_OPEN && ht_blocks_are_wanted();
    bool may_change = name || !python.hooks || are_on_top();
    if (name || !python.hooks)
        choose_hooks(name, is_starting);
    else if (raw_was_replaced())
        hook_every_size(is_starting);
    ht_store(domains->pads_samples, python.hooks == ht_python_small_hooks && ht_agent.level == HT_LEVEL_SAMPLE &&
                                        ht_settings.sample_bytes >= 16 * HT_KIB &&
                                        ht_settings.track_above_bytes > LARGEST_SMALL);
    if (!python.hooks || !may_change)
        return;
    // Somebody has wrapped our hook on the raw domain alone, and we cannot come out from beneath theirs.
    if (python.first_hooked == RAW && !is_on_top_of(RAW) && allocator_in(RAW).malloc != domains->beneath[RAW].malloc)
        return;
    bool needs_free = !domains->pads_samples || ht_agent.sees_all_frees;
    ht_store(domains->hooks_free, domains->hooks_free && needs_free);
    ht_fence_before_hooking();
    for (enum domain domain = python.first_hooked; domain < DOMAINS; domain++) {
        struct allocator hooks = is_wanted ? python.hooks[domain] : domains->beneath[domain];
        hooks.context = domains->beneath[domain].context;
        hooks.free = needs_free ? hooks.free : domains->beneath[domain].free;
        set_allocator_in(domain, hooks);
    }
    ht_store(domains->hooks_free, needs_free);
    python.hooks = is_wanted ? python.hooks : NULL;
}

void ht_python_hooks_update(void) {
    // Unless 3.12 is running, the lock that it takes to name its allocator does not exist.
    if (python.minor && (python.minor != 12 || python.is_initialized()))
        hook_domains(false);
    ht_free_lists_update(true);
}

// An embedder may have replaced the domains for objects. pymalloc is then idle, and the first request is for frames.
static void check_hooks_at_start(bool is_for_frames) {
    if (is_for_frames && python.hooks && !is_on_top_of(MEM) && !is_on_top_of(OBJECT) && !objects_reach_a_hook())
        python.hooks = NULL;
    hook_domains(!is_for_frames && !python.is_initialized());
}

// Nothing tells us when somebody changes a domain, so each new arena is an occasion to look.
static void mend_hooks(void) {
    if (ht_load(ht_agent.gate) != HT_GATE_OPEN || pthread_mutex_trylock(&ht_agent.session_lock))
        return;
    if (python.hooks && (python.allocator_name() || raw_was_replaced()))
        hook_domains(false);
    pthread_mutex_unlock(&ht_agent.session_lock);
}

// May be called from within one of the hooks above, but never from a signal handler.
static void note_arena(void *arena, size_t size, bool is_new) {
    bool was_guarded = ht_tls.is_guarded, was_inside = ht_is_inside();
    if (!arena || size < LEAST_ARENA_BYTES)
        return;
    ht_set_guard(was_inside);
    if (was_inside || ht_enter()) {
        if (is_new)
            ht_large_block_publish((uintptr_t)arena, size, 0);
        else
            ht_large_block_withdraw((uintptr_t)arena);
        if (!was_inside)
            ht_leave();
    }
    ht_set_guard(was_guarded);
}

// Arenas, and the chunks that hold frames, are capacity. PYTHONMALLOC and -X dev discard the domains' hooks during
// start-up but not this one, and the first arena is asked for just after that.
static void *allocate_arena(void *context, size_t size) {
    if (!ht_load(python.has_checked_hooks) && !ht_exchange(python.has_checked_hooks, true))
        check_hooks_at_start(size < LEAST_ARENA_BYTES);
    else if (size >= LEAST_ARENA_BYTES)
        mend_hooks();
    ht_free_lists_update(!python.is_initialized());
    void *arena = HT_UNTRACKED(arenas.allocate(context, size));
    note_arena(arena, size, true);
    return arena;
}

// Finalization frees the frames of daemon threads through here, perhaps before any sampled block.
static void free_arena(void *context, void *arena, size_t size) {
    if (ht_enter()) {
        ht_python_watch();
        ht_leave();
    }
    if (ht_load(ht_python.last_seen)) // The program may start Python again.
        ht_store(python.has_checked_hooks, false);
    note_arena(arena, size, false);
    arenas.free(context, arena, size);
}

bool ht_upcall_hook_python(const struct ht_object *object, const struct link_map *type_holder,
                           const struct ht_python_layout *layout) {
    void (*get_arenas)(struct arena_allocator *) = ht_address_in(object->map, "PyObject_GetArenaAllocator");
    void (*set_arenas)(struct arena_allocator *) = ht_address_in(object->map, "PyObject_SetArenaAllocator");
    python.allocator_name = ht_address_in(object->map, "_PyMem_GetCurrentAllocatorName");
    python.get_allocator = ht_address_in(object->map, "PyMem_GetAllocator");
    python.set_allocator = ht_address_in(object->map, "PyMem_SetAllocator");
    python.is_initialized = ht_address_in(object->map, "Py_IsInitialized");
    python.holds_gil = ht_address_in(object->map, "PyGILState_Check");
    if (!get_arenas || !set_arenas || !python.allocator_name || !python.get_allocator || !python.set_allocator ||
        !python.is_initialized || !python.holds_gil)
        return false;
    python.object = *object;
    python.minor = layout->minor;
    ht_free_lists_adopt(object->map, type_holder, layout);
    ht_python_modules_adopt(object->map);
    python.has_checked_hooks = python.is_initialized();
    ht_python_hooks_update();
    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, allocate_arena, free_arena});
    return true;
}

// The mmap module may be in the same file as mimalloc, but gives neither a hint nor, unless it is told to, this flag.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags) {
    return python.is_mimalloc && ht_object_holds(&python.object, caller) && (hint || flags & MAP_NORESERVE);
}
