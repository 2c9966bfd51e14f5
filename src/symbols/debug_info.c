#include "symbols/debug_info.h"

#include <dwarf.h>

#include "symbols/debug_file.h"
#include "symbols/die_names.h"
#include "symbols/die_walk.h"
#include "symbols/function_index.h"
#include "symbols/line_table.h"

struct unit {
    Dwarf_Die die;
    bool has_read_lines;
    struct ht_line_table lines;
    struct ht_function_index functions;
};

struct ht_debug_info {
    struct ht_dwarf_file own, shared;
    HT_VECTOR(struct unit) units;
    ht_code_ranges unit_ranges;
    struct ht_die_names names;
    ht_dies chain;
};

// By the units' own ranges, because clang writes no .debug_aranges and a program may mix compilers.
static void index_units(struct ht_debug_info *info) {
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->own.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr && ht_code_ranges_add_die(&info->unit_ranges, &die, info->units.count))
            ht_vector_push(&info->units, (struct unit){.die = die});
    ht_code_ranges_sort(&info->unit_ranges);
}

struct ht_debug_info *ht_debug_info_create(struct ht_elf_file *file) {
    ht_auto_elf_file struct ht_elf_file shared = {0};
    bool has_shared = ht_debug_file_open_shared(&shared, file);
    struct ht_dwarf_file own;
    if (!ht_dwarf_file_init(&own, file))
        return NULL;
    struct ht_debug_info *info = ht_new(struct ht_debug_info, 1);
    info->own = own;
    if (has_shared && ht_dwarf_file_init(&info->shared, &shared))
        dwarf_setalt(info->own.dwarf, info->shared.dwarf);
    index_units(info);
    return info;
}

void ht_debug_info_destroy(struct ht_debug_info *info) {
    if (!info)
        return;
    ht_vector_each (unit, &info->units) {
        ht_line_table_deinit(&unit->lines);
        ht_function_index_deinit(&unit->functions);
    }
    ht_vector_free(&info->units);
    ht_vector_free(&info->unit_ranges);
    ht_vector_free(&info->chain);
    ht_die_names_deinit(&info->names);
    ht_dwarf_file_deinit(&info->own);
    ht_dwarf_file_deinit(&info->shared);
    free(info);
}

size_t ht_debug_info_bytes(const struct ht_debug_info *info) {
    return info ? info->own.bytes + info->shared.bytes : 0;
}

static void read_lines(const struct ht_debug_info *info, struct unit *unit) {
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    uint64_t offset = ht_die_number(&unit->die, DW_AT_stmt_list, UINT64_MAX);
    ht_line_table_init(&unit->lines, &info->own, offset, folder ? folder : "");
    unit->has_read_lines = true;
}

static struct ht_location location_of_call(struct unit *unit, Dwarf_Die *call) {
    return (struct ht_location){
        .file = ht_line_files_path(&unit->lines.files, ht_die_number(call, DW_AT_call_file, UINT64_MAX)),
        .line = (uint32_t)ht_die_number(call, DW_AT_call_line, 0),
    };
}

static struct ht_location location_of_address(struct unit *unit, uint64_t address) {
    const struct ht_line_row *row = ht_line_table_find(&unit->lines, address);
    if (!row)
        return (struct ht_location){.file = ""};
    return (struct ht_location){.file = ht_line_files_path(&unit->lines.files, row->file), .line = row->line};
}

// Line 0 marks code that several lines share. Its file is then whichever came last, and may be another function's.
static const char *file_of_function(struct unit *unit, Dwarf_Die *function, const char *otherwise) {
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    if (!dwarf_attr_integrate(function, DW_AT_decl_file, &attribute) || attribute.cu != unit->die.cu ||
        dwarf_formudata(&attribute, &index))
        return otherwise;
    return ht_line_files_path(&unit->lines.files, index);
}

void ht_debug_info_look_up(struct ht_debug_info *info, uint64_t address, ht_locations *locations, ht_buffer *names) {
    const struct ht_code_range *range = ht_code_ranges_find(&info->unit_ranges, address);
    if (!range)
        return;
    struct unit *unit = &info->units.items[range->value];
    if (!unit->has_read_lines)
        read_lines(info, unit);
    ht_dies *chain = &info->chain;
    ht_function_index_find(&unit->functions, &unit->die, address, chain);
    // Assembly has lines but no functions.
    for (size_t i = 0; i < ht_max(chain->count, 1); i++) {
        bool is_innermost = i + 1 >= chain->count;
        struct ht_location location =
            is_innermost ? location_of_address(unit, address) : location_of_call(unit, &chain->items[i + 1]);
        if (!location.line && chain->count)
            location.file = file_of_function(unit, &chain->items[i], location.file);
        ht_vector_push(locations, location);
        if (chain->count)
            ht_put_die_name(&info->names, names, &chain->items[i]);
        ht_vector_push(names, 0);
    }
}
