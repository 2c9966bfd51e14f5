// Finds the objects that have an allocator built in, and tells that allocator's mappings from the object's others.
#include <sys/mman.h>

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/hooks/adapters.h"
#include "agent/loader/detours.h"
#include "agent/loader/next.h"
#include "agent/loader/object_file.h"
#include "agent/loader/objects.h"
#include "agent/stacks/python.h"
#include "agent/stacks/walker.h"
#include "base/proc_text.h"
#include "base/text.h"

// An allocator keeps the start of its error messages when its symbols are stripped.
static const char *const signatures[] = {"<jemalloc>: ", "mimalloc: "}, *const signers[] = {"jemalloc", "mimalloc"};

// Under ht_agent.adapters_lock: a ring of the objects whose constants were searched in vain.
static uintptr_t searched[64];
static size_t searched_count;

struct ht_pool *ht_pool_of(const struct ht_object *object, const char *allocator, bool is_generic) {
    struct ht_ledger_pool description = {0};
    const char *file = ht_base_name(*object->map->l_name ? object->map->l_name : ht_program_path());
    memcpy(description.allocator, allocator, strnlen(allocator, sizeof description.allocator - 1));
    if (is_generic)
        memcpy(description.file, file, strnlen(file, sizeof description.file - 1));
    return ht_pool_require(object, &description);
}

static struct ht_pool *runtimes_heap(const struct ht_object *object) {
    enum { GO_BUILD_ID = 4 };
    size_t length;
    if (ht_symbol_in(object->map, "gHotSpotVMStructs"))
        return ht_pool_require(object, &(struct ht_ledger_pool){"the JVM", .is_runtime = true});
    if (ht_object_note(object, "Go\0", GO_BUILD_ID, &length))
        return ht_pool_require(object, &(struct ht_ledger_pool){"Go", .is_runtime = true});
    return NULL;
}

// CPython's own mimalloc has the domains' hooks.
static bool may_have_allocator(const struct ht_object *object) {
    const struct link_map *map = object->map;
    return map != ht_own_link() && ht_imports(map, "madvise") && ht_imports(map, "munmap") &&
           !ht_symbol_in(map, "Py_GetVersion");
}

static struct ht_pool *search_for_signature(const struct ht_object *object) {
    for (size_t i = 0; i < HT_COUNT(searched); i++)
        if (searched[i] == object->start)
            return NULL;
    struct ht_object_file file;
    size_t found = HT_COUNT(signatures);
    if (may_have_allocator(object) && ht_object_file_open(&file, object)) {
        found = ht_object_file_search(&file, ".rodata", signatures, HT_COUNT(signatures));
        ht_object_file_close(&file);
    }
    if (found < HT_COUNT(signatures))
        return ht_pool_of(object, signers[found], true);
    searched[searched_count++ % HT_COUNT(searched)] = object->start;
    return NULL;
}

static bool is_adapted(const struct ht_object *object) {
    const struct ht_pool *pool = ht_pool_at(object->start);
    return pool && ht_pool_description(pool)->has_adapter;
}

static void adapt_own_pointers(const struct ht_object *object) {
    ht_adapt_arrow(object);
    if (!is_adapted(object) && may_have_allocator(object))
        ht_adapt_slots(object);
}

// While the gate is open, the search for an allocator without an adapter can wait until that maps something.
static void examine(const struct ht_object *object, bool may_be_running, bool searches_now) {
    if (!is_adapted(object))
        ht_adapt_exports(object);
    if (!is_adapted(object))
        adapt_own_pointers(object);
    if (!may_be_running && !is_adapted(object) && may_have_allocator(object))
        ht_adapt_direct_calls(object);
    if (searches_now && !ht_pool_at(object->start) && !runtimes_heap(object))
        search_for_signature(object);
}

void ht_pools_examine(const struct ht_object *object) {
    if (ht_lock_at(&ht_agent.adapters_lock)) {
        examine(object, false, ht_load(ht_agent.gate) != HT_GATE_OPEN);
        ht_unlock_at(&ht_agent.adapters_lock);
    }
}

// glibc's arenas are unreserved too, and so are the agent's tables, which children do not inherit.
static bool may_be_pools(uintptr_t start, uintptr_t end, const char *flags) {
    bool is_glibcs = start % (64 * HT_MIB) == 0 && end - start <= 64 * HT_MIB;
    return strstr(flags, " nr") && strstr(flags, " wr") && !strstr(flags, " sh") && !strstr(flags, " dc") && !is_glibcs;
}

struct earlier_search {
    const struct ht_pool *pool;
    uintptr_t start, end; // Of the mapping whose lines are being read; both 0 if it has a name.
};

static bool take_earlier_mapping(void *context, const char *line) {
    struct earlier_search *search = context;
    if (*line < 'A' || *line > 'Z') {
        bool has_name = strpbrk(line, "/[");
        search->start = has_name ? 0 : ht_scan_number(&line, 16);
        line++;
        search->end = has_name ? 0 : ht_scan_number(&line, 16);
    } else if (search->end && ht_starts_with(line, "VmFlags:") && may_be_pools(search->start, search->end, line) &&
               !ht_pools_overlap(search->start, search->end)) {
        ht_pool_add_range(search->pool, (struct ht_ledger_pool_range){search->start, search->end});
    }
    return true;
}

// Nothing says which allocator made a mapping before we came. Such mappings are given to a pool without an adapter if
// there is just one, since its growth would otherwise be in no row at all.
static void find_earlier_mappings(void) {
    enum { TEXT_BYTES = 2 * HT_LEDGER_TEXT_BYTES };
    struct earlier_search search = {0};
    size_t unseen_count = 0;
    ht_each_link (map) {
        const struct ht_pool *pool = ht_pool_at((uintptr_t)map->l_ld);
        if (pool && !ht_pool_description(pool)->has_adapter) {
            search.pool = pool;
            unseen_count++;
        }
    }
    char *text = unseen_count == 1 && !ht_load(ht_is_sandboxed) ? ht_pages_map_scratch(TEXT_BYTES) : NULL;
    if (text)
        ht_each_line_of("/proc/thread-self/smaps", text, TEXT_BYTES, take_earlier_mapping, &search);
    ht_pages_unmap_scratch(text, TEXT_BYTES);
}

static void forget(const struct ht_pool *pool) {
    ht_call_hooks_forget(pool);
    ht_detours_unmap(pool->detours);
}

static void forget_unloaded(void) {
    ht_pools_forget_unloaded(forget);
    memset(searched, 0, sizeof searched);
}

void ht_pools_examine_all(bool is_late) {
    if (!ht_lock_at(&ht_agent.adapters_lock))
        return;
    forget_unloaded();
    ht_each_link (map) {
        struct ht_object object;
        if (ht_object_describe(map, &object))
            examine(&object, is_late, is_late);
    }
    if (is_late)
        find_earlier_mappings();
    if (is_late && ht_agent.level)
        ht_pools_reset(false);
    ht_unlock_at(&ht_agent.adapters_lock);
}

void ht_pools_note_unloading(void) {
    if (ht_lock_at(&ht_agent.adapters_lock)) {
        forget_unloaded();
        ht_unlock_at(&ht_agent.adapters_lock);
    }
}

// jemalloc and mimalloc reserve no swap wherever the system allows that, and other code rarely asks for it.
static bool looks_like_allocators(int flags) {
    static int overcommit_mode; // As its digit.
    if (flags & (MAP_SHARED | MAP_STACK))
        return false;
    if (!(flags & MAP_NORESERVE) && !ht_load(overcommit_mode) && !ht_load(ht_is_sandboxed)) {
        char mode[2];
        ht_store(overcommit_mode,
                 ht_read_small_file("/proc/sys/vm/overcommit_memory", mode, sizeof mode) ? *mode : '2');
    }
    return flags & MAP_NORESERVE || ht_load(overcommit_mode) == '2';
}

static struct ht_pool *discover_pool(uintptr_t caller, int flags) {
    struct ht_object object;
    if (!ht_lock())
        return NULL;
    bool is_found = ht_object_at(caller, &object);
    ht_unlock();
    struct ht_pool *pool = is_found ? runtimes_heap(&object) : NULL;
    if (pool || !is_found || !may_have_allocator(&object) || !looks_like_allocators(flags) ||
        !ht_lock_at(&ht_agent.adapters_lock))
        return pool;
    pool = ht_pool_at(caller);
    if (!pool && search_for_signature(&object))
        adapt_own_pointers(&object); // A library without start files does not announce itself.
    ht_unlock_at(&ht_agent.adapters_lock);
    return ht_pool_at(caller);
}

// mimalloc maps a GiB for whichever request comes first, so that stack would say nothing.
static bool is_named_by_stack(const struct ht_pool *pool) {
    const struct ht_ledger_pool *description = ht_pool_description(pool);
    return pool->object.map == _r_debug.r_map && !ht_python.runtime && !description->is_runtime &&
           !description->has_adapter && strcmp(description->allocator, "mimalloc") != 0;
}

bool ht_pools_take_mapping(uintptr_t caller, uintptr_t start, uintptr_t end, int flags, const void *hook_frame) {
    struct ht_pool *pool = ht_pool_at(caller);
    if (!pool && hook_frame)
        pool = discover_pool(caller, flags);
    if (!pool || !(pool->takes_all_mappings || looks_like_allocators(flags)))
        return false;
    if (flags & MAP_FIXED) // The call opens or closes part of a reservation.
        return true;
    struct ht_ledger_pool_range range = {start, end};
    if (hook_frame && ht_agent.level && is_named_by_stack(pool))
        range.node = ht_walk(ht_tls.thread, hook_frame, ht_tls.thread->origin, ht_settings.native_frames);
    ht_pools_remove_range(start, end);
    ht_pool_add_range(pool, range);
    return true;
}
