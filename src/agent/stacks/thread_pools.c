#include "agent/stacks/thread_pools.h"

#include "agent/core/clock.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/python.h"
#include "agent/store/stack_table.h"
#include "base/text.h"
#include "stack/unwind.h"

enum { MOST_POOLS = 128, EARLY_CALLS = 32 };

// OpenBLAS spins for at most 2^30 cycles.
#define LONGEST_SPIN_NS (500 * HT_MILLISECOND)

// Added to under the lock.
static struct ht_thread_pool pools[MOST_POOLS];
uint32_t ht_thread_pool_count;

// The first that fits names a library: by a symbol that it defines, or by a part of its file's name.
static const struct known_library {
    const char *name, *symbol, *file;
    uint8_t traits;
} known_libraries[] = {
    {"OpenMP", "__kmpc_fork_call", .traits = HT_THREAD_POOL_IS_OPENMP},
    {"OpenMP", "GOMP_parallel", .traits = HT_THREAD_POOL_IS_OPENMP | HT_POOL_IS_PER_CALLER},
    {"OpenBLAS", "openblas_get_config", "openblas", HT_THREAD_POOL_SPINS},
    {"Arrow", .file = "libarrow", HT_POOL_READS_AHEAD},
    {"DuckDB", .file = "duckdb"},
    {"polars", .file = "polars"},
    {"TBB", .file = "libtbb"},
};

static const struct known_library *known_library(const struct link_map *map) {
    for (const struct known_library *known = known_libraries; known < known_libraries + HT_COUNT(known_libraries);
         known++)
        if ((known->symbol && ht_symbol_in(map, known->symbol)) ||
            (known->file && strstr(ht_base_name(map->l_name), known->file)))
            return known;
    return NULL;
}

// What follows site-packages or dist-packages, or NULL.
static const char *package_path(const char *path) {
    const char *found = strstr(path, "/site-packages/");
    found = found ? found : strstr(path, "/dist-packages/");
    return found ? found + strlen("/site-packages/") : NULL;
}

// Container images keep the application in /usr/src.
static bool is_of_system(const char *path) {
    return (ht_starts_with(path, "/usr/") && !ht_starts_with(path, "/usr/src/")) || ht_starts_with(path, "/lib/") ||
           ht_starts_with(path, "/lib64/") || ht_starts_with(path, "/nix/");
}

static void describe(struct ht_thread_pool *pool, const struct link_map *map) {
    static const char ending[] = " threads]";
    const struct known_library *known = known_library(map);
    const char *package = package_path(map->l_name), *name = package ? package : ht_base_name(map->l_name);
    name = known ? known->name : name;
    size_t length = ht_min(strcspn(name, "/.-"), sizeof pool->words - 1 - sizeof ending);
    pool->words[0] = '[';
    memcpy(pool->words + 1, name, length);
    memcpy(pool->words + 1 + length, ending, sizeof ending);
    pool->traits = known ? known->traits : 0;
    if (known || package || is_of_system(map->l_name))
        pool->traits |= HT_POOL_IS_INSTALLED;
}

static void add_marker(struct ht_thread_pool *pool) {
    pool->frame = ht_marker_intern(pool->words);
    pool->node = ht_node_intern(0, pool->frame);
}

void ht_thread_pools_start(void) {
    for (struct ht_thread_pool *pool = pools; pool < pools + ht_thread_pool_count; pool++) {
        pool->handoffs = NULL;
        pool->has_leftovers = pool->has_new_task = false;
        add_marker(pool);
    }
}

static bool is_cxx_runtime(const struct ht_object *object) {
    return ht_starts_with(ht_base_name(object->map->l_name), "libstdc++");
}

static bool may_have_pool(const struct ht_object *object) {
    const struct link_map *map = object->map;
    return *map->l_name && map != ht_python.object.map && map != ht_next.allocator.map && !ht_object_is_own(object) &&
           !ht_is_libc(map) && !is_cxx_runtime(object) && !ht_symbol_in(map, "pthread_create");
}

struct ht_thread_pool *ht_thread_pool_of(const struct ht_object *library) {
    if (!may_have_pool(library))
        return NULL;
    uint64_t path_hash = ht_hash_bytes(library->map->l_name, strlen(library->map->l_name));
    struct ht_thread_pool *found = NULL, *end = pools + ht_thread_pool_count;
    for (struct ht_thread_pool *pool = pools; pool < end; pool++) {
        if (pool->path_hash == path_hash)
            found = pool;
        else if (pool->start < library->end && library->start < pool->end)
            ht_store(pool->end, 0);
    }
    if (!found && end == pools + MOST_POOLS)
        return NULL;
    struct ht_thread_pool *pool = found ? found : end;
    ht_store(pool->start, library->start);
    ht_store(pool->end, library->end);
    if (!found) {
        pool->path_hash = path_hash;
        describe(pool, library->map);
        add_marker(pool);
        // Release, with the acquire in ht_thread_pool_at: whoever finds the pool sees all of it.
        ht_release(ht_thread_pool_count, ht_thread_pool_count + 1);
    }
    return pool;
}

void ht_thread_pool_note_activity(struct ht_thread_pool *pool) {
    if (ht_load(pool->early_calls_left) != EARLY_CALLS)
        ht_store(pool->early_calls_left, EARLY_CALLS);
    if (pool->traits & HT_THREAD_POOL_SPINS)
        ht_store(pool->spins_until_ns, ht_coarse_now_ns() + LONGEST_SPIN_NS);
}

void ht_thread_pool_note_early_call(struct ht_thread_pool *pool) {
    uint32_t left = ht_load(pool->early_calls_left);
    if (left > 1)
        ht_store(pool->early_calls_left, left - 1);
    else
        ht_store(pool->early_calls_left, ht_coarse_now_ns() < ht_load(pool->spins_until_ns) ? EARLY_CALLS : 0);
}

bool ht_library_of_new_thread(uintptr_t routine, const void *argument, struct ht_object *library) {
    if (!ht_object_at(routine, library))
        return false;
    // std::thread passes an object whose virtual table lies in the library that made it.
    return !is_cxx_runtime(library) || (argument && ht_object_at(*(const uintptr_t *)argument, library));
}

struct ht_thread_pool *ht_thread_pool_at(uintptr_t address) {
    // Acquire, with the release in ht_thread_pool_of.
    for (struct ht_thread_pool *pool = pools, *end = pool + ht_acquire(ht_thread_pool_count); pool < end; pool++)
        if (address >= ht_load(pool->start) && address < ht_load(pool->end))
            return pool;
    return NULL;
}

struct ht_thread_pool *ht_thread_pool_of_caller(const void *hook_frame) {
    enum { MOST_FRAMES = 4096 };
    struct ht_registers registers = ht_registers_of_caller(hook_frame);
    struct ht_stack_window window = {registers.sp, registers.sp};
    uint64_t generation = ht_modules_generation();
    uintptr_t outermost[HT_THREAD_ROOT_FRAMES]; // A ring.
    size_t count = 0;
    do
        outermost[count++ % HT_THREAD_ROOT_FRAMES] = registers.pc;
    while (count < MOST_FRAMES && ht_unwind_step(&registers, ht_code_site(generation, registers).rule, &window));
    struct ht_thread_pool *pool = NULL;
    for (size_t i = 1; !pool && i <= ht_min(count, (size_t)HT_THREAD_ROOT_FRAMES); i++)
        pool = ht_thread_pool_at(outermost[(count - i) % HT_THREAD_ROOT_FRAMES]);
    return pool;
}
