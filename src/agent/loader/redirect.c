#include "agent/loader/redirect.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/core/fence.h"
#include "agent/core/system.h"

static int protection_at(const struct ht_object *object, uintptr_t address) {
    int protection = PROT_READ;
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        uintptr_t start = object->map->l_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= (start & -ht_page_size()) &&
            address < (end & -ht_page_size()))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

bool ht_overwrite(const struct ht_object *object, const void *word, uintptr_t value) {
    uintptr_t page = (uintptr_t)word & -ht_page_size();
    int protection = protection_at(object, (uintptr_t)word);
    if (ht_syscall(SYS_mprotect, page, ht_page_size(), protection | PROT_WRITE))
        return false;
    ht_release(*(uintptr_t *)word, value); // With the load of whoever calls through it: the hook's state is stored.
    ht_syscall(SYS_mprotect, page, ht_page_size(), protection);
    return true;
}

struct plan {
    struct ht_object user;
    const struct ht_redirection *list, *end;
    bool on;
    uintptr_t lowest, highest; // Of the addresses that are to be replaced.
    ht_import_replacer *replace;
    void *context;
};

static uintptr_t before(const struct plan *plan, const struct ht_redirection *each) {
    return (uintptr_t)(plan->on ? each->original : each->hook);
}

static uintptr_t after(const struct plan *plan, const struct ht_redirection *each) {
    return (uintptr_t)(plan->on ? each->hook : each->original);
}

// Returns what a slot of `plan->user` that holds `address`, and is bound to `symbol`, should hold. Most slots are
// decided by the address alone, so that their symbols' pages are never read.
typedef uintptr_t slot_replacer(const struct plan *plan, const ElfW(Sym) *symbol, const char *names, uintptr_t address);

static void rebind_table(const struct plan *plan, int64_t table_tag, int64_t size_tag, slot_replacer *replace) {
    const struct ht_object *user = &plan->user;
    const ElfW(Rela) *table = (const ElfW(Rela) *)ht_dynamic_address(user->map, table_tag);
    const ElfW(Sym) *symbols = (const ElfW(Sym) *)ht_dynamic_address(user->map, DT_SYMTAB);
    const char *names = (const char *)ht_dynamic_address(user->map, DT_STRTAB);
    size_t count = table ? ht_dynamic_value(user->map, size_tag) / sizeof *table : 0;
    for (size_t i = table_tag == DT_RELA ? ht_dynamic_value(user->map, DT_RELACOUNT) : 0; i < count; i++) {
        const uintptr_t *slot = (const uintptr_t *)(user->map->l_addr + table[i].r_offset);
        if (!ht_relocation_is_address(ELF64_R_TYPE(table[i].r_info)) || table[i].r_offset % sizeof *slot)
            continue;
        uintptr_t address = ht_load(*slot);
        uintptr_t wanted = replace(plan, &symbols[ELF64_R_SYM(table[i].r_info)], names, address);
        if (wanted != address)
            ht_overwrite(user, slot, wanted);
    }
}

static void rebind(const struct plan *plan, slot_replacer *replace) {
    rebind_table(plan, DT_JMPREL, DT_PLTRELSZ, replace);
    rebind_table(plan, DT_RELA, DT_RELASZ, replace);
}

static uintptr_t follow_plan(const struct plan *plan, const ElfW(Sym) *symbol, const char *names, uintptr_t address) {
    if (address < plan->lowest || address > plan->highest)
        return address;
    for (const struct ht_redirection *each = plan->list; each < plan->end; each++)
        if (each->library && address == before(plan, each) && strcmp(names + symbol->st_name, each->name) == 0)
            return after(plan, each);
    return address;
}

// An address within the user is its own definition, or a stub that has yet to be bound.
static uintptr_t follow_import_plan(const struct plan *plan, const ElfW(Sym) *symbol, const char *names,
                                    uintptr_t address) {
    if (!address || ht_object_holds(&plan->user, address))
        return address;
    return plan->replace(plan->context, names + symbol->st_name, address);
}

void ht_redirect_imports(const struct ht_object *user, ht_import_replacer *replace, void *context) {
    rebind(&(struct plan){*user, .replace = replace, .context = context}, follow_import_plan);
}

static void find_original(struct ht_redirection *each, const struct link_map *library) {
    library = library ? library : ht_definer_of(_r_debug.r_map, each->name);
    const ElfW(Sym) *symbol = library && library != ht_own_link() ? ht_symbol_in(library, each->name) : NULL;
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return;
    each->library = library;
    each->original = ht_address_in(library, each->name);
    if (each->original_place)
        *each->original_place = each->original;
}

void ht_redirect_definition(const struct link_map *library, const char *name, uintptr_t from, uintptr_t to) {
    struct ht_object object;
    ht_object_describe(library, &object);
    // A function may have a symbol for each of several versions.
    const ElfW(Sym) *symbol;
    while ((symbol = ht_symbol_valued(library, name, from - library->l_addr)))
        if (!ht_overwrite(&object, &symbol->st_value, to - library->l_addr))
            break;
}

void ht_redirect(struct ht_redirection *list, size_t count, const struct link_map *library, bool on) {
    struct plan plan = {.list = list, list + count, on, UINTPTR_MAX};
    for (struct ht_redirection *each = list; each < plan.end; each++)
        if (!each->library)
            find_original(each, library);
    ht_fence_before_hooking();
    for (const struct ht_redirection *each = list; each < plan.end; each++) {
        if (each->library) {
            ht_redirect_definition(each->library, each->name, before(&plan, each), after(&plan, each));
            plan.lowest = ht_min(plan.lowest, before(&plan, each));
            plan.highest = ht_max(plan.highest, before(&plan, each));
        }
    }
    ht_each_link (map)
        if (map != library && map->l_ld != _DYNAMIC && ht_object_describe(map, &plan.user))
            rebind(&plan, follow_plan);
}

static uintptr_t bind_own_call(const struct plan *plan, const ElfW(Sym) *symbol, const char *names, uintptr_t address) {
    for (const struct ht_redirection *each = plan->list; each < plan->end; each++)
        if (ht_object_holds(&plan->user, address) && strcmp(names + symbol->st_name, each->name) == 0 &&
            ht_definer_of(_r_debug.r_map, each->name) == plan->user.map)
            return (uintptr_t)each->original;
    return address;
}

void ht_bind_own_calls(const struct ht_redirection *list, size_t count, const struct ht_object *library) {
    rebind_table(&(struct plan){*library, list, list + count}, DT_JMPREL, DT_PLTRELSZ, bind_own_call);
}
