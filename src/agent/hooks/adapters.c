// The table of allocators whose functions are hooked by name, and the three ways to their calls: a library's exported
// symbols, the slots through which Rust calls C, and detours where it calls directly.
#include "agent/hooks/adapters.h"
#include "agent/core/fence.h"
#include "agent/loader/detours.h"
#include "agent/loader/next.h"
#include "agent/loader/object_file.h"
#include "agent/loader/redirect.h"
#include "base/text.h"

// A final * stands for any ending, and the first name that fits counts.
struct function {
    const char *name;
    enum ht_call call;
};

// mimalloc's first-class heaps are not counted: mi_heap_destroy frees their blocks without naming them.
static const struct function mimalloc[] = {{"free*", HT_CALL_FREE},
                                           {"cfree", HT_CALL_FREE},
                                           {"ufree", HT_CALL_FREE},
                                           {"heap_realloc*", HT_CALL_FREE_SECOND},
                                           {"heap_rezalloc*", HT_CALL_FREE_SECOND},
                                           {"heap_recalloc", HT_CALL_FREE_SECOND},
                                           {"theap_realloc", HT_CALL_FREE_SECOND},
                                           {"realloc", HT_CALL_RESIZE},
                                           {"reallocf", HT_CALL_RESIZE},
                                           {"realloc_aligned*", HT_CALL_RESIZE},
                                           {"rezalloc*", HT_CALL_RESIZE},
                                           {"urealloc", HT_CALL_RESIZE},
                                           {"new_realloc", HT_CALL_RESIZE},
                                           {"expand", HT_CALL_RESIZE},
                                           {"reallocn", HT_CALL_RESIZE_ARRAY},
                                           {"reallocarray", HT_CALL_RESIZE_ARRAY},
                                           {"recalloc*", HT_CALL_RESIZE_ARRAY},
                                           {"new_reallocn", HT_CALL_RESIZE_ARRAY},
                                           {"malloc", HT_CALL_ALLOCATE},
                                           {"malloc_small", HT_CALL_ALLOCATE},
                                           {"malloc_aligned*", HT_CALL_ALLOCATE},
                                           {"zalloc*", HT_CALL_ALLOCATE},
                                           {"valloc", HT_CALL_ALLOCATE},
                                           {"pvalloc", HT_CALL_ALLOCATE},
                                           {"new", HT_CALL_ALLOCATE},
                                           {"new_nothrow", HT_CALL_ALLOCATE},
                                           {"new_aligned*", HT_CALL_ALLOCATE},
                                           {"memalign", HT_CALL_ALLOCATE_SECOND},
                                           {"aligned_alloc", HT_CALL_ALLOCATE_SECOND},
                                           {"calloc*", HT_CALL_ALLOCATE_ARRAY},
                                           {"mallocn", HT_CALL_ALLOCATE_ARRAY},
                                           {"new_n", HT_CALL_ALLOCATE_ARRAY},
                                           {"wmalloc_small", HT_CALL_ALLOCATE_WORDS},
                                           {"wzalloc_small", HT_CALL_ALLOCATE_WORDS},
                                           {"posix_memalign", HT_CALL_ALLOCATE_IN_PLACE},
                                           {NULL}};

static const struct function jemalloc[] = {{"free", HT_CALL_FREE},
                                           {"free_sized", HT_CALL_FREE},
                                           {"free_aligned_sized", HT_CALL_FREE},
                                           {"dallocx", HT_CALL_FREE},
                                           {"sdallocx", HT_CALL_FREE},
                                           {"realloc", HT_CALL_RESIZE},
                                           {"rallocx", HT_CALL_RESIZE},
                                           {"xallocx", HT_CALL_RESIZE_IN_PLACE},
                                           {"malloc", HT_CALL_ALLOCATE},
                                           {"mallocx", HT_CALL_ALLOCATE},
                                           {"aligned_alloc", HT_CALL_ALLOCATE_SECOND},
                                           {"calloc", HT_CALL_ALLOCATE_ARRAY},
                                           {"posix_memalign", HT_CALL_ALLOCATE_IN_PLACE},
                                           {NULL}};

static const struct function tcmalloc[] = {{"free*", HT_CALL_FREE},
                                           {"cfree", HT_CALL_FREE},
                                           {"delete*", HT_CALL_FREE},
                                           {"realloc", HT_CALL_RESIZE},
                                           {"malloc", HT_CALL_ALLOCATE},
                                           {"malloc_skip_new_handler", HT_CALL_ALLOCATE},
                                           {"valloc", HT_CALL_ALLOCATE},
                                           {"pvalloc", HT_CALL_ALLOCATE},
                                           {"new*", HT_CALL_ALLOCATE},
                                           {"memalign", HT_CALL_ALLOCATE_SECOND},
                                           {"calloc", HT_CALL_ALLOCATE_ARRAY},
                                           {"posix_memalign", HT_CALL_ALLOCATE_IN_PLACE},
                                           {NULL}};

// A database copies the first three pointers as it opens. They have jemalloc's fast paths inlined.
static const struct function duckdb[] = {{"11DefaultFreeEPNS_20PrivateAllocatorDataEPhm", HT_CALL_FREE_SECOND},
                                         {"17DefaultReallocateEPNS_20PrivateAllocatorDataEPhmm", HT_CALL_RESIZE_SECOND},
                                         {"15DefaultAllocateEPNS_20PrivateAllocatorDataEm", HT_CALL_ALLOCATE_SECOND},
                                         {"12AllocateDataEm", HT_CALL_ON_EARLIER_OBJECT},
                                         {NULL}};

static const struct adapter {
    const char *allocator;
    const char *known_by; // A function that the object has. A DuckDB without jemalloc calls malloc.
    const char *prefix;   // Of the functions' names.
    const struct function *functions;
    bool is_generic; // Any library may have this allocator, so the pool is named by its file too.
} adapters[] = {
    {"DuckDB", "duckdb_je_mallocx", "_ZN6duckdb9Allocator", duckdb},
    {"jemalloc", "_rjem_sdallocx", "_rjem_", jemalloc, true},
    {"jemalloc", "je_sdallocx", "je_", jemalloc, true},
    {"jemalloc", "sdallocx", "", jemalloc, true},
    {"mimalloc", "mi_free", "mi_", mimalloc, true},
    {"tcmalloc", "tc_free", "tc_", tcmalloc, true},
};

enum { MOST_FOUND = 80 };

// The functions that have been found for one adapter, in the order of their calls.
struct plan {
    const struct adapter *adapter;
    size_t count;
    struct found {
        const char *name; // Only of an exported function.
        uintptr_t address, hook;
        enum ht_call call;
    } found[MOST_FOUND];
};

static bool fits(const char *name, const char *pattern) {
    while (*name && *name == *pattern)
        name++, pattern++;
    return *pattern == '*' || *pattern == *name;
}

static const struct function *function_named(const struct adapter *adapter, const char *name) {
    size_t length = strlen(adapter->prefix);
    if (strncmp(name, adapter->prefix, length) != 0)
        return NULL;
    for (const struct function *function = adapter->functions; function->name; function++)
        if (fits(name + length, function->name))
            return function;
    return NULL;
}

static void add_to_plan(struct plan *plan, struct found found) {
    if (plan->count == MOST_FOUND)
        return;
    size_t at = plan->count++;
    for (; at && plan->found[at - 1].call > found.call; at--)
        plan->found[at] = plan->found[at - 1];
    plan->found[at] = found;
}

// Blocks whose frees were missed would pass for leaks, so a plan needs both ends.
static bool take_hooks(struct plan *plan, const struct ht_object *object) {
    bool is_malloc = object->map == ht_next.allocator.map;
    if (!plan->count || plan->count == MOST_FOUND || plan->found[0].call > HT_CALL_FREE_SECOND ||
        plan->found[plan->count - 1].call < HT_CALL_ALLOCATE)
        return false;
    struct ht_pool *pool = ht_pool_of(object, plan->adapter->allocator, plan->adapter->is_generic);
    struct ht_hooked_allocator allocator = {pool, is_malloc ? HT_ALLOCATOR_MALLOC : HT_ALLOCATOR_BUILT_IN};
    size_t first;
    if (!pool || !ht_call_hooks_take(allocator, plan->count, &first))
        return false;
    for (size_t i = 0; i < plan->count; i++)
        plan->found[i].hook = ht_call_hook_set(first + i, plan->found[i].call, plan->found[i].address);
    ht_pool_set_adapted(pool);
    ht_fence_before_hooking();
    return true;
}

struct export_search {
    struct plan plan;
    const struct ht_object *object;
};

static void consider_export(void *context, const char *name, uintptr_t address) {
    struct export_search *search = context;
    const struct function *function = function_named(search->plan.adapter, name);
    // The process's own malloc family has its hooks already.
    bool is_hooked = search->object->map == ht_next.allocator.map && ht_symbol_in(ht_own_link(), name);
    if (function && !is_hooked && ht_object_holds(search->object, address))
        add_to_plan(&search->plan, (struct found){name, address, .call = function->call});
}

// Such a library's functions call each other, and must not pass a hook twice for one block.
static bool is_allocators_own_library(const struct link_map *map) {
    return ht_symbol_in(map, "malloc") || strstr(ht_base_name(map->l_name), "malloc");
}

static void redirect_exports(const struct plan *plan, const struct ht_object *object, struct ht_pool *pool) {
    bool is_whole_library = plan->adapter->is_generic && is_allocators_own_library(object->map);
    struct ht_redirection list[MOST_FOUND];
    for (size_t i = 0; i < plan->count; i++) {
        const struct found *found = &plan->found[i];
        list[i] = (struct ht_redirection){found->name, (void *)found->hook, NULL, object->map, (void *)found->address};
    }
    if (is_whole_library) {
        ht_bind_own_calls(list, plan->count, object);
        pool->takes_all_mappings = true;
    }
    ht_redirect(list, plan->count, is_whole_library ? object->map : NULL, true);
}

void ht_adapt_exports(const struct ht_object *object) {
    // A program's calls of its own functions go through no pointer.
    if (object->map == _r_debug.r_map)
        return;
    for (const struct adapter *adapter = adapters; adapter < adapters + HT_COUNT(adapters); adapter++) {
        if (!ht_symbol_in(object->map, adapter->known_by))
            continue;
        struct export_search search = {{adapter}, object};
        ht_each_exported_function(object->map, consider_export, &search);
        if (take_hooks(&search.plan, object))
            redirect_exports(&search.plan, object, ht_pool_at(object->start));
    }
}

// A function is listed once for each adapter that it fits, as most of Rust's few would fit only one.
struct slot_search {
    const uintptr_t *slots, *end;
    size_t count;
    struct {
        const struct adapter *adapter;
        struct found found;
    } functions[MOST_FOUND];
    bool is_known[HT_COUNT(adapters)];
};

static const uintptr_t *slot_with(const uintptr_t *slot, const uintptr_t *end, uintptr_t address) {
    while (slot < end && *slot != address)
        slot++;
    return slot < end ? slot : NULL;
}

static void consider_slotted(void *context, const char *name, uintptr_t address) {
    struct slot_search *search = context;
    for (size_t i = 0; i < HT_COUNT(adapters); i++) {
        const struct function *function = adapters[i].is_generic ? function_named(&adapters[i], name) : NULL;
        if (!function || search->count == MOST_FOUND || !slot_with(search->slots, search->end, address))
            continue;
        search->is_known[i] |= strcmp(name, adapters[i].known_by) == 0;
        search->functions[search->count].adapter = &adapters[i];
        search->functions[search->count++].found = (struct found){.address = address, .call = function->call};
    }
}

static void rewrite_slots(const struct slot_search *search, const struct adapter *adapter,
                          const struct ht_object *object) {
    struct plan plan = {adapter};
    for (size_t i = 0; i < search->count; i++)
        if (search->functions[i].adapter == adapter)
            add_to_plan(&plan, search->functions[i].found);
    if (!take_hooks(&plan, object))
        return;
    for (const struct found *found = plan.found; found < plan.found + plan.count; found++)
        for (const uintptr_t *slot = search->slots; (slot = slot_with(slot, search->end, found->address)); slot++)
            if (!ht_overwrite(object, slot, found->hook))
                return;
}

void ht_adapt_slots(const struct ht_object *object) {
    // Rust calls C through slots only where all are bound at once.
    bool is_bound_now =
        ht_dynamic_value(object->map, DT_FLAGS) & DF_BIND_NOW || ht_dynamic_value(object->map, DT_FLAGS_1) & DF_1_NOW;
    struct ht_object_file file;
    if (!is_bound_now || !ht_object_file_open(&file, object))
        return;
    struct slot_search search = {0};
    uintptr_t start, end;
    if (ht_object_file_section(&file, ".got", &start, &end) && start % sizeof start == 0) {
        size_t count = (end - start) / sizeof start;
        search.slots = (const uintptr_t *)start;
        search.end = search.slots + count;
        ht_object_file_each_function_in(&file, search.slots, count, consider_slotted, &search);
    }
    ht_object_file_close(&file);
    for (size_t i = 0; i < HT_COUNT(adapters); i++)
        if (search.is_known[i])
            rewrite_slots(&search, &adapters[i], object);
}

// A detour also catches the allocator's own calls. These are the functions that Rust's allocators use, and none of them
// allocates through another.
static const char *const rust_calls[] = {"free",          "sdallocx",       "realloc", "rallocx", "realloc_aligned",
                                         "malloc",        "malloc_aligned", "mallocx", "calloc",  "zalloc",
                                         "zalloc_aligned"};

static void consider_called(void *context, const char *name, uintptr_t address) {
    struct plan *plan = context;
    const struct function *function = function_named(plan->adapter, name);
    for (size_t i = 0; i < plan->count; i++)
        if (plan->found[i].address == address)
            return;
    for (size_t i = 0; function && i < HT_COUNT(rust_calls); i++)
        if (strcmp(name + strlen(plan->adapter->prefix), rust_calls[i]) == 0)
            add_to_plan(plan, (struct found){.address = address, .call = function->call});
}

// Code in C may have an allocator's frees inlined, and its blocks would then pass for leaks.
static bool is_written_in_rust(const struct ht_object_file *file) {
    static const char *const marks[] = {"rust_begin_unwind", "rust_eh_personality"};
    return ht_object_file_search(file, ".strtab", marks, HT_COUNT(marks)) < HT_COUNT(marks);
}

static void plan_direct_calls(struct plan *plan, const struct ht_object_file *file) {
    if (!plan->adapter->is_generic || ht_object_file_search(file, ".strtab", &plan->adapter->known_by, 1) != 0)
        return;
    if (*plan->adapter->prefix)
        ht_object_file_each_function_named(file, plan->adapter->prefix, consider_called, plan);
    for (size_t i = 0; !*plan->adapter->prefix && i < HT_COUNT(rust_calls); i++)
        ht_object_file_each_function_named(file, rust_calls[i], consider_called, plan);
}

void ht_adapt_direct_calls(const struct ht_object *object) {
    struct ht_object_file file;
    if (!HT_NEEDS_DETOURS || !ht_object_file_open(&file, object))
        return;
    struct plan plan = {0};
    for (size_t i = is_written_in_rust(&file) ? 0 : HT_COUNT(adapters); i < HT_COUNT(adapters) && !plan.count; i++) {
        plan.adapter = &adapters[i];
        plan_direct_calls(&plan, &file);
    }
    ht_object_file_close(&file);
    uintptr_t functions[MOST_FOUND];
    for (size_t i = 0; i < plan.count; i++)
        functions[i] = plan.found[i].address;
    struct ht_detours detours;
    if (!ht_detours_open(&detours, functions, plan.count))
        return;
    for (size_t i = 0; i < plan.count; i++)
        plan.found[i].address = ht_detours_original(&detours, i);
    bool is_hooked = take_hooks(&plan, object);
    for (size_t i = 0; is_hooked && i < plan.count; i++)
        ht_detours_set(&detours, i, functions[i], plan.found[i].hook);
    ht_detours_close(&detours);
    if (is_hooked)
        ht_pool_at(object->start)->detours = detours.page;
    else
        ht_detours_unmap(detours.page);
}
