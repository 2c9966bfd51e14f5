#include "agent/redirect.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/system.h"

static int protection_at(const struct ht_object *object, uintptr_t address) {
    int protection = PROT_READ;
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        uintptr_t start = object->map->l_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= (start & -HT_PAGE_SIZE) && address < (end & -HT_PAGE_SIZE))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static bool overwrite(const struct ht_object *object, const void *word, uintptr_t value) {
    uintptr_t page = (uintptr_t)word & -HT_PAGE_SIZE;
    int protection = protection_at(object, (uintptr_t)word);
    if (ht_syscall(SYS_mprotect, page, HT_PAGE_SIZE, protection | PROT_WRITE))
        return false;
    ht_release(*(uintptr_t *)word, value);
    ht_syscall(SYS_mprotect, page, HT_PAGE_SIZE, protection);
    return true;
}

struct plan {
    const struct ht_redirection *list, *end;
    bool on;
    uintptr_t lowest, highest; // Of the addresses that are to be replaced.
};

static uintptr_t before(const struct plan *plan, const struct ht_redirection *each) {
    return (uintptr_t)(plan->on ? each->original : each->hook);
}

static uintptr_t after(const struct plan *plan, const struct ht_redirection *each) {
    return (uintptr_t)(plan->on ? each->hook : each->original);
}

static void rebind(const struct plan *plan, const struct ht_object *user, int64_t table_tag, int64_t size_tag) {
    const ElfW(Rela) *table = (const ElfW(Rela) *)ht_dynamic_address(user->map, table_tag);
    const ElfW(Sym) *symbols = (const ElfW(Sym) *)ht_dynamic_address(user->map, DT_SYMTAB);
    const char *names = (const char *)ht_dynamic_address(user->map, DT_STRTAB);
    size_t count = table ? ht_dynamic_value(user->map, size_tag) / sizeof *table : 0;
    for (size_t i = table_tag == DT_RELA ? ht_dynamic_value(user->map, DT_RELACOUNT) : 0; i < count; i++) {
        const uintptr_t *slot = (const uintptr_t *)(user->map->l_addr + table[i].r_offset);
        if (!ht_relocation_is_address(ELF64_R_TYPE(table[i].r_info)) || table[i].r_offset % sizeof *slot ||
            *slot < plan->lowest || *slot > plan->highest)
            continue;
        for (const struct ht_redirection *each = plan->list; each < plan->end; each++)
            if (each->library && *slot == before(plan, each) &&
                strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, each->name) == 0)
                overwrite(user, slot, after(plan, each));
    }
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

// A function may have a symbol for each of several versions.
static void rewrite_symbols(const struct plan *plan, const struct ht_redirection *each) {
    struct ht_object library;
    uintptr_t base = each->library->l_addr;
    ht_object_describe(each->library, &library);
    const ElfW(Sym) *symbol;
    while ((symbol = ht_symbol_valued(each->library, each->name, before(plan, each) - base)))
        if (!overwrite(&library, &symbol->st_value, after(plan, each) - base))
            break;
}

void ht_redirect(struct ht_redirection *list, size_t count, const struct link_map *library, bool on) {
    struct plan plan = {list, list + count, on, UINTPTR_MAX, 0};
    for (struct ht_redirection *each = list; each < plan.end; each++)
        if (!each->library)
            find_original(each, library);
    for (const struct ht_redirection *each = list; each < plan.end; each++) {
        if (each->library) {
            rewrite_symbols(&plan, each);
            plan.lowest = ht_min(plan.lowest, before(&plan, each));
            plan.highest = ht_max(plan.highest, before(&plan, each));
        }
    }
    ht_each_link (map) {
        struct ht_object user;
        if (map != library && map->l_ld != _DYNAMIC && ht_object_describe(map, &user)) {
            rebind(&plan, &user, DT_JMPREL, DT_PLTRELSZ);
            rebind(&plan, &user, DT_RELA, DT_RELASZ);
        }
    }
}
