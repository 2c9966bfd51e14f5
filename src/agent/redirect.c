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

static void overwrite(const struct ht_object *object, const void *word, uintptr_t value) {
    uintptr_t page = (uintptr_t)word & -HT_PAGE_SIZE;
    int protection = protection_at(object, (uintptr_t)word);
    if (ht_syscall(SYS_mprotect, page, HT_PAGE_SIZE, protection | PROT_WRITE))
        return;
    ht_release(*(uintptr_t *)word, value);
    ht_syscall(SYS_mprotect, page, HT_PAGE_SIZE, protection);
}

struct plan {
    const struct ht_object *library;
    const struct ht_redirection *redirections;
    size_t count;
};

static void rebind(const struct plan *plan, const struct ht_object *user, int64_t table_tag, int64_t size_tag) {
    const ElfW(Rela) *table = (const ElfW(Rela) *)ht_dynamic_address(user->map, table_tag);
    const ElfW(Sym) *symbols = (const ElfW(Sym) *)ht_dynamic_address(user->map, DT_SYMTAB);
    const char *names = (const char *)ht_dynamic_address(user->map, DT_STRTAB);
    for (size_t left = table ? ht_dynamic_value(user->map, size_tag) / sizeof *table : 0; left; left--, table++) {
        const uintptr_t *slot = (const uintptr_t *)(user->map->l_addr + table->r_offset);
        if (!ht_relocation_is_address(ELF64_R_TYPE(table->r_info)) || table->r_offset % sizeof *slot ||
            !ht_object_holds(plan->library, *slot))
            continue;
        for (size_t i = 0; i < plan->count; i++)
            if (strcmp(names + symbols[ELF64_R_SYM(table->r_info)].st_name, plan->redirections[i].name) == 0)
                overwrite(user, slot, (uintptr_t)plan->redirections[i].hook);
    }
}

void ht_redirect(const struct ht_object *library, const struct ht_redirection *redirections, size_t count) {
    for (const struct ht_redirection *each = redirections; each < redirections + count; each++) {
        const ElfW(Sym) *symbol = ht_symbol_in(library->map, each->name);
        if (each->original)
            *each->original = ht_address_in(library->map, each->name);
        if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            overwrite(library, &symbol->st_value, (uintptr_t)each->hook - library->map->l_addr);
    }
    const struct plan plan = {library, redirections, count};
    ht_each_link (map) {
        struct ht_object user;
        if (map != library->map && ht_object_describe(map, &user)) {
            rebind(&plan, &user, DT_JMPREL, DT_PLTRELSZ);
            rebind(&plan, &user, DT_RELA, DT_RELASZ);
        }
    }
}
