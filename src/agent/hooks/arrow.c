// Arrow's jemalloc and mimalloc pools, by their vtables. Its system pool calls malloc, and needs no hook.
//
// New releases export neither those vtables nor their types, and the pools do not exist until constructors have run. So
// the vtables are found among the library's data, by their descent from arrow::MemoryPool.
#include "agent/core/fence.h"
#include "agent/hooks/adapters.h"
#include "agent/loader/redirect.h"
#include "arch/trampolines.h"

// C++ returns a Status in memory, as C does a large struct. It has only the first word, which is null for success.
struct status {
    void *failure, *unused[2];
};

struct methods {
    void *destructors[2];
    struct status (*allocate)(void *pool, size_t size, size_t alignment, void **block);
    struct status (*reallocate)(void *pool, size_t old_size, size_t size, size_t alignment, void **block);
    void (*free)(void *pool, void *block, size_t size, size_t alignment);
};

// As the Itanium C++ ABI lays them out; `base` is for a class with one.
struct type_info {
    const void *vtable;
    const char *name;
    const struct type_info *base;
};

struct vtable {
    uintptr_t offset_to_top;
    const struct type_info *type;
    struct methods methods;
};

// A library has one for each allocator, and another for each with debugging checks.
static struct hooked_class {
    const struct methods *methods;
    struct methods original;
    struct ht_hooked_allocator allocator;
} classes[32];

HT_INLINE const struct hooked_class *class_of(const void *pool) {
    const struct hooked_class *class = classes;
    while (ht_load(class->methods) != *(const struct methods *const *)pool)
        class++;
    return class;
}

// Every block of no bytes has one address.
__attribute__((used)) static void **allocate(void **status, void *pool, size_t size, size_t alignment, void **block) {
    const struct hooked_class *class = class_of(pool);
    *status = class->original.allocate(pool, size, alignment, block).failure;
    if (!*status && size && ht_adapter_wants(size))
        ht_adapter_record(class->allocator, *block, size, HT_CALLER());
    return status;
}

__attribute__((used)) static void **reallocate(void **status, void *pool, size_t old_size, size_t size,
                                               size_t alignment, void **block) {
    const struct hooked_class *class = class_of(pool);
    struct ht_resizing resizing = ht_resizing_begin(*block);
    *status = class->original.reallocate(pool, old_size, size, alignment, block).failure;
    ht_adapter_end_resizing(class->allocator, &resizing, *status || !size ? NULL : *block, size, HT_CALLER());
    return status;
}

HT_DEFINE_RETURNING_IN_MEMORY(ht_arrow_allocate, allocate);
HT_DEFINE_RETURNING_IN_MEMORY(ht_arrow_reallocate, reallocate);

static void release(void *pool, void *block, size_t size, size_t alignment) {
    if (ht_block_may_be_recorded(block))
        ht_block_note_free(block);
    class_of(pool)->original.free(pool, block, size, alignment);
}

// The exported proxy class shows whether the methods have the order and the arguments that the hooks expect.
static bool has_known_methods(const struct link_map *map) {
    const struct vtable *proxy = ht_address_in(map, "_ZTVN5arrow15ProxyMemoryPoolE");
    const struct link_map *definer = ht_definer_of(_r_debug.r_map, "_ZTVN5arrow15ProxyMemoryPoolE");
    // The proxy's methods may be bound to an earlier copy's.
    for (size_t i = 0; proxy && i < 2; i++, map = definer)
        if ((void *)proxy->methods.allocate == ht_address_in(map, "_ZN5arrow15ProxyMemoryPool8AllocateEllPPh") &&
            (void *)proxy->methods.reallocate == ht_address_in(map, "_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh") &&
            (void *)proxy->methods.free == ht_address_in(map, "_ZN5arrow15ProxyMemoryPool4FreeEPhll"))
            return true;
    return false;
}

struct segment {
    uintptr_t start, end;
};

static bool is_type_in(struct segment data, const struct type_info *type) {
    return (uintptr_t)type % sizeof(void *) == 0 && (uintptr_t)type >= data.start && (uintptr_t)type < data.end &&
           data.end - (uintptr_t)type >= sizeof *type;
}

// Where Arrow calls a shared allocator, the adapter for that counts the blocks.
static bool is_built_in_pool(const struct ht_object *object, struct segment data, const struct vtable *vtable,
                             const struct type_info *memory_pool) {
    const struct type_info *type = vtable->type;
    if (vtable->offset_to_top || !is_type_in(data, type) || !is_type_in(data, type->base) ||
        type->base->base != memory_pool || !ht_object_holds(object, (uintptr_t)type->name) ||
        !ht_object_holds(object, (uintptr_t)vtable->methods.free))
        return false;
    return (strstr(type->name, "Mimalloc") && !ht_imports(object->map, "mi_free")) ||
           (strstr(type->name, "Jemalloc") && !ht_imports(object->map, "mallocx"));
}

static void hook_class(const struct ht_object *object, const struct methods *methods) {
    struct ht_pool *pool = ht_pool_of(object, "Arrow", false);
    struct hooked_class *class = classes; // A library that is loaded again may get its old address.
    while (class < classes + HT_COUNT(classes) && class->methods && class->methods != methods)
        class++;
    if (!pool || class == classes + HT_COUNT(classes))
        return;
    class->original = *methods;
    class->allocator = (struct ht_hooked_allocator){pool, HT_ALLOCATOR_BUILT_IN};
    ht_store(class->methods, methods); // ht_overwrite releases it to the hooks.
    ht_fence_before_hooking();
    if (ht_overwrite(object, &methods->free, (uintptr_t)release) &&
        ht_overwrite(object, &methods->reallocate, (uintptr_t)ht_arrow_reallocate) &&
        ht_overwrite(object, &methods->allocate, (uintptr_t)ht_arrow_allocate))
        ht_pool_set_adapted(pool);
}

void ht_adapt_arrow(const struct ht_object *object) {
    const ElfW(Phdr) *segment = ht_object_segment(object, PT_GNU_RELRO);
    const struct type_info *memory_pool = ht_address_in(object->map, "_ZTIN5arrow10MemoryPoolE");
    if (!memory_pool || !segment || !has_known_methods(object->map))
        return;
    struct segment data = {ht_round_up(object->map->l_addr + segment->p_vaddr, sizeof(void *))};
    data.end = object->map->l_addr + segment->p_vaddr + segment->p_memsz;
    for (uintptr_t at = data.start; at + sizeof(struct vtable) <= data.end; at += sizeof(void *))
        if (is_built_in_pool(object, data, (const struct vtable *)at, memory_pool))
            hook_class(object, &((const struct vtable *)at)->methods);
}
