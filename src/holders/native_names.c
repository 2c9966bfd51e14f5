#include "holders/native_names.h"

#include "base/hash.h"
#include "base/text.h"
#include "capture/snapshot_records.h"
#include "ledger/graph.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/regular_file.h"
#include "symbols/symbol_table.h"
#include "symbols/symbolizer.h"

_Static_assert(HT_GRAPH_THREAD_LOCAL == HT_THREAD_LOCAL_ADDRESS, "a position is looked up as it is");

struct ht_named_module {
    struct ht_module *code; // NULL until a frame needs it.
    bool has_read_variables;
    struct ht_symbol_table variables, debug_variables;
};

void ht_native_names_deinit(struct ht_native_names *names) {
    ht_vector_each (module, &names->modules) {
        ht_symbol_table_deinit(&module->variables);
        ht_symbol_table_deinit(&module->debug_variables);
    }
    ht_vector_free(&names->modules);
    ht_map_free(&names->module_numbers);
    ht_symbolizer_destroy(names->symbolizer);
}

static void read_variables(struct ht_named_module *module, int root, const char *path, const char *build_id) {
    ht_auto_elf_file struct ht_elf_file own = {0}, debug = {0};
    module->has_read_variables = true;
    if (!ht_elf_file_open(&own, root, path) || strcmp(build_id, own.build_id.text) != 0)
        return;
    ht_symbol_table_init_variables(&module->variables, &own);
    if (ht_debug_file_open(&debug, root, &own, own.build_id.text))
        ht_symbol_table_init_variables(&module->debug_variables, &debug);
}

static uint32_t variable_at(struct ht_native_names *names, const struct ht_named_module *module, uint64_t address) {
    const char *symbol = ht_symbol_table_find(&module->variables, address);
    symbol = symbol ? symbol : ht_symbol_table_find(&module->debug_variables, address);
    ht_auto_vector ht_buffer name = {0};
    if (symbol)
        ht_put_demangled(&name, symbol);
    ht_vector_push(&name, 0);
    return ht_dictionary_add(names->texts, (const char *)name.items);
}

static struct ht_module *open_code(struct ht_native_names *names, const char *path, const char *build_id) {
    if (!names->symbolizer) {
        names->symbolizer = ht_symbolizer_create();
        ht_symbolizer_use_root(names->symbolizer, names->root);
    }
    return ht_symbolizer_add(names->symbolizer, ht_open_regular_in(names->root, path, &(struct stat){0}), path,
                             build_id);
}

static void name_frame(struct ht_native_names *names, struct ht_module *code, struct ht_edge_label *label,
                       uint64_t address) {
    ht_auto_vector ht_locations locations = {0};
    ht_symbolizer_look_up(names->symbolizer, code, address, &locations);
    if (!locations.count)
        return;
    // The frame is that of the outermost function, whatever was inlined into it.
    const struct ht_location *location = &locations.items[0];
    label->function = ht_dictionary_add(names->texts, location->function);
    label->file = *location->file ? ht_dictionary_add(names->texts, location->file) : label->file;
    label->line = location->line;
}

void ht_name_native_label(struct ht_native_names *names, struct ht_edge_label *label, uint64_t address) {
    const char *path = ht_dictionary_text(names->texts, label->file);
    const char *build_id = ht_dictionary_text(names->texts, label->name);
    uint64_t key = ht_pair(label->file, label->name);
    label->name = label->line = 0;
    if (!*path)
        return;
    uint32_t *number = ht_map_insert(&names->module_numbers, key);
    if (!*number)
        *number = (uint32_t)ht_vector_push(&names->modules, (struct ht_named_module){0}) + 1;
    struct ht_named_module *module = &names->modules.items[*number - 1];
    if (label->kind == HT_HOLDER_NATIVE_STACK) {
        module->code = module->code ? module->code : open_code(names, path, build_id);
        name_frame(names, module->code, label, address);
        return;
    }
    if (!module->has_read_variables)
        read_variables(module, names->root, path, build_id);
    label->name = variable_at(names, module, address);
}

uint32_t ht_name_native_class(struct ht_native_names *names, uint32_t symbol) {
    static const char prefix[] = "typeinfo name for ";
    ht_auto_vector ht_buffer name = {0};
    ht_put_demangled(&name, ht_dictionary_text(names->texts, symbol));
    ht_vector_push(&name, 0);
    const char *text = (const char *)name.items;
    return ht_dictionary_add(names->texts, ht_starts_with(text, prefix) ? text + strlen(prefix) : text);
}
