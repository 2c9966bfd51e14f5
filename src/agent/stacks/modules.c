#include "agent/stacks/modules.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/loader/next.h"
#include "agent/loader/registered_code.h"
#include "agent/stacks/python.h"
#include "agent/stacks/python_jit.h"
#include "agent/store/stack_table.h"
#include "base/tally.h"
#include "ledger/frames.h"

uint32_t ht_python_jit_frame;

enum { REMEMBERED_MODULES = 256 };

struct module {
    struct ht_object object;
    const uint8_t *eh_frame_hdr;
    uint32_t path, build_id; // Texts.
    uintptr_t base;
    const void *dynamic;
    bool is_transient, is_own;
    uint64_t generation;
};

// Under the lock.
static struct known {
    size_t count;
    char line[2 * HT_LEDGER_TEXT_BYTES];
    struct module modules[REMEMBERED_MODULES]; // A ring.
} *known;

static struct ht_object libc;

bool ht_is_foreign_code(uintptr_t address) {
    return !ht_object_holds(&ht_python.object, address) && !ht_object_holds(&libc, address) &&
           !ht_object_holds(&ht_next.allocator, address);
}

bool ht_modules_start(void) {
    unsigned set_bits = ht_settings.level != HT_LEVEL_SAMPLE ? 14 : 11;
    ht_objects_start();
    ht_object_describe(ht_libc_from(_r_debug.r_map), &libc);
    ht_python_jit_start();
    ht_objects.closing = ht_python_jit_frame = 0;
    ht_cache_init(&ht_objects.sites, ht_pages_take(HT_CACHE_BYTES(set_bits)), set_bits);
    known = ht_pages_take(sizeof *known);
    return known && ht_objects.sites.entries;
}

// Not every dlclose comes through our hook.
static bool is_still_loaded(const struct module *module, uintptr_t address) {
    const struct link_map *map = module->object.map;
    return !ht_objects_can_be_found() ||
           (ht_link_is_at(map, address) && map->l_addr == module->base && map->l_ld == module->dynamic);
}

static const struct module *module_at(uint64_t generation, uintptr_t address) {
    for (size_t i = 0; i < ht_min(known->count, (size_t)REMEMBERED_MODULES); i++) {
        struct module *module = &known->modules[i];
        if (module->generation != generation || !ht_object_holds(&module->object, address))
            continue;
        if (is_still_loaded(module, address))
            return module;
        module->object.end = module->object.start;
        ht_cache_drop_all(&ht_objects.sites);
    }

    struct ht_object object;
    if (!ht_object_at(address, &object))
        return NULL;
    size_t id_length;
    const void *build_id = ht_object_build_id(&object, &id_length);
    const char *path = ht_object_path(&object, known->line, sizeof known->line);
    struct module *module = &known->modules[known->count++ % REMEMBERED_MODULES];
    *module = (struct module){.object = object,
                              .eh_frame_hdr = ht_object_unwind_tables(&object),
                              .path = ht_text_intern(path, strlen(path)),
                              .build_id = build_id ? ht_text_intern(build_id, id_length) : 0,
                              .base = object.map->l_addr,
                              .dynamic = object.map->l_ld,
                              .is_transient = ht_object_is_transient(&object),
                              .is_own = ht_object_is_own(&object),
                              .generation = generation};
    if (HT_IS_OWN_LIBRARY)
        ht_python_consider(object.map);
    return module;
}

static union ht_code_site site_in(const struct module *module, uintptr_t call) {
    struct ht_ledger_frame frame = {HT_FRAME_NATIVE, module->build_id, module->path, (uint32_t)(call - module->base)};
    return (union ht_code_site){.frame = module->is_own ? 0 : ht_frame_intern(frame),
                                .rule = ht_module_rule(module->eh_frame_hdr, call)};
}

static uint32_t python_jit_marker(void) {
    uint32_t frame = ht_marker_intern(HT_PYTHON_JIT);
    if (frame != ht_markers.full)
        ht_store(ht_python_jit_frame, frame);
    return frame;
}

static union ht_code_site generated_site(struct ht_registers registers) {
    uintptr_t call = registers.pc - 1;
    struct ht_registered_function function = ht_registered_function_at(call);
    struct ht_trace trace = {function.description};
    if (ht_python_jit_find_own_trace(registers, &trace))
        return (union ht_code_site){.frame = trace.keeps_line ? 0 : python_jit_marker(), .rule = trace.rule};
    size_t length = 0;
    const char *symbol = ht_debugger_object_symbol(function.object, call, &length);
    uint32_t name = symbol ? ht_text_intern(symbol, ht_min(length, (size_t)HT_LEDGER_TEXT_BYTES)) : 0;
    return (union ht_code_site){.frame = ht_frame_intern(ht_generated_frame(name, call)),
                                .rule = ht_cfi_rule_by(function.description, call)};
}

HT_COLD union ht_code_site ht_code_site_learn(uint64_t generation, uintptr_t return_address, uintptr_t sp,
                                              uintptr_t fp) {
    if (!ht_lock())
        return (union ht_code_site){.frame = ht_markers.unknown_code};
    const struct module *module = module_at(generation, return_address - 1);
    union ht_code_site site = module ? site_in(module, return_address - 1)
                                     : generated_site((struct ht_registers){.pc = return_address, .sp = sp, .fp = fp});
    if (!module || !module->is_transient)
        ht_cache_put(&ht_objects.sites, generation, return_address, site.word);
    ht_unlock();
    return site;
}

uintptr_t ht_frame_address(const struct ht_ledger_frame *frame) {
    for (size_t i = 0; i < ht_min(known->count, (size_t)REMEMBERED_MODULES); i++) {
        const struct module *module = &known->modules[i];
        if (module->path == frame->file && module->build_id == frame->name &&
            module->generation == ht_load(ht_objects.sites.generation))
            return module->base + frame->position;
    }
    return 0;
}
