#include "symbols/die_names.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/die_walk.h"

// Real chains are a few links long, and damaged ones may be circles.
enum { MAX_LINKS = 16, MAX_SCOPES = 32 };

void ht_die_names_deinit(struct ht_die_names *names) {
    ht_vector_free(&names->scopes);
    ht_map_free(&names->scope_around);
    ht_map_free(&names->noted_units);
}

static const char *text_attribute(Dwarf_Die *die, unsigned attribute) {
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

static const char *linkage_name(Dwarf_Die *die) {
    const char *name = text_attribute(die, DW_AT_linkage_name);
    return name ? name : text_attribute(die, DW_AT_MIPS_linkage_name);
}

// Only the declaration stands inside the function's class or namespace. After LTO it is in another unit.
static Dwarf_Die declaration_of(Dwarf_Die die) {
    for (unsigned links = 0; links < MAX_LINKS; links++) {
        Dwarf_Attribute link;
        Dwarf_Die target;
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) && !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &target))
            break;
        die = target;
    }
    return die;
}

static bool is_scope(int tag) {
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

static bool is_c(Dwarf_Die *unit) {
    enum { LANGUAGE_C17 = 0x2c };
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11 ||
           language == LANGUAGE_C17;
}

static void note_scopes(struct ht_die_names *names, Dwarf_Die *unit) {
    ht_auto_vector ht_ids scope_at_depth = {0};
    for (struct ht_die_walk walk = ht_die_walk(unit); ht_die_walk_next(&walk);) {
        int tag = dwarf_tag(&walk.die);
        if (!is_scope(tag) && tag != DW_TAG_lexical_block)
            continue;
        ht_vector_resize(&scope_at_depth, walk.depth);
        uint32_t scope = scope_at_depth.items[walk.depth - 1];
        if (is_scope(tag)) {
            if (scope)
                *ht_map_insert(&names->scope_around, (uintptr_t)walk.die.addr) = scope;
            scope = (uint32_t)ht_vector_push(&names->scopes, walk.die) + 1;
        }
        ht_vector_push(&scope_at_depth, scope);
        walk.enters = true;
    }
}

static bool find_scope_around(struct ht_die_names *names, Dwarf_Die die, Dwarf_Die *scope) {
    Dwarf_Die declaration = declaration_of(die), unit;
    if (!dwarf_diecu(&declaration, &unit, NULL, NULL))
        return false;
    uint32_t *is_noted = ht_map_insert(&names->noted_units, (uintptr_t)unit.addr);
    if (!*is_noted && !is_c(&unit))
        note_scopes(names, &unit);
    *is_noted = true;
    uint32_t id = ht_map_get(&names->scope_around, (uintptr_t)declaration.addr);
    if (id)
        *scope = names->scopes.items[id - 1];
    return id;
}

static const char *stand_in_name(Dwarf_Die *die, Dwarf_Die *member) {
    if (dwarf_tag(die) == DW_TAG_namespace)
        return "(anonymous namespace)";
    const char *member_name = text_attribute(member, DW_AT_name);
    return member_name && ht_starts_with(member_name, "operator()") ? "{lambda}" : "{unnamed type}";
}

void ht_put_die_name(struct ht_die_names *names, ht_buffer *text, Dwarf_Die *function) {
    const char *symbol = linkage_name(function), *name = text_attribute(function, DW_AT_name);
    // glibc's linkage names are internal aliases such as __GI__IO_file_doallocate.
    if (symbol && (!name || ht_starts_with(symbol, "_Z") || ht_starts_with(symbol, "_R"))) {
        ht_put_demangled(text, symbol);
        return;
    }
    if (!name)
        return;
    // GCC gives no linkage name to lambdas, nor to anything else that is private to its file.
    Dwarf_Die chain[MAX_SCOPES] = {*function};
    size_t count = 1;
    while (count < MAX_SCOPES && find_scope_around(names, chain[count - 1], &chain[count]))
        count++;
    while (--count) {
        const char *scope = text_attribute(&chain[count], DW_AT_name);
        scope = scope ? scope : stand_in_name(&chain[count], &chain[count - 1]);
        ht_put_bytes(text, scope, strlen(scope));
        ht_put_bytes(text, "::", 2);
    }
    ht_put_bytes(text, name, strlen(name));
}
