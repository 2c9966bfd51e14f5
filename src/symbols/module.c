#include "symbols/module.h"

#include <fcntl.h>
#include <stdio.h>

#include "symbols/debug_file.h"
#include "symbols/dwarf_file.h"
#include "symbols/regular_file.h"

struct ht_module *ht_module_create(int fd, int root, const char *path, const char *build_id) {
    struct ht_module *module = ht_new(struct ht_module, 1);
    module->path = ht_copy_text(path);
    module->root = root;
    module->fd = fd;
    // The build id becomes part of a path.
    if (!build_id[strspn(build_id, "0123456789abcdef")])
        snprintf(module->build_id.text, sizeof module->build_id.text, "%s", build_id);
    if (fd >= 0 && fstat(fd, &module->status) != 0)
        ht_close_at(&module->fd);
    return module;
}

void ht_module_destroy(struct ht_module *module) {
    ht_module_drop_contents(module);
    ht_close_at(&module->fd);
    free(module->path);
    free(module);
}

static bool keep_if_own(struct ht_module *module, struct ht_elf_file *file) {
    if (*module->build_id.text ? strcmp(module->build_id.text, file->build_id.text) != 0
                               : !ht_is_same_content(&module->status, &file->status)) {
        ht_elf_file_close(file);
        return false;
    }
    module->build_id = file->build_id;
    return true;
}

// Leaves `file` closed if the module's file is gone or has other contents by now.
static void open_own_file(struct ht_module *module, struct ht_elf_file *file) {
    if (ht_elf_file_adopt(file, fcntl(module->fd, F_DUPFD_CLOEXEC, 0), module->root, module->path) &&
        keep_if_own(module, file))
        return;
    if (ht_elf_file_open(file, module->root, module->path))
        keep_if_own(module, file);
}

// Leaves the debug file's DWARF, which is most of it, unread.
static void read_debug_symbols(struct ht_module *module) {
    ht_auto_elf_file struct ht_elf_file own, debug = {0};
    open_own_file(module, &own);
    if (ht_debug_file_open(&debug, module->root, &own, module->build_id.text))
        ht_symbol_table_init(&module->debug_symbols, &debug);
    module->has_read_debug_symbols = true;
}

const char *ht_module_symbol(struct ht_module *module, uint64_t address) {
    if (!module->has_read_symbols) {
        ht_auto_elf_file struct ht_elf_file own;
        open_own_file(module, &own);
        ht_symbol_table_init(&module->symbols, &own);
        module->has_read_symbols = true;
    }
    const char *symbol = ht_symbol_table_find(&module->symbols, address);
    if (!symbol && !module->has_read_debug_symbols)
        read_debug_symbols(module);
    return symbol ? symbol : ht_symbol_table_find(&module->debug_symbols, address);
}

struct ht_debug_info *ht_module_debug_info(struct ht_module *module) {
    if (module->has_read_debug_info)
        return module->debug_info;
    ht_auto_elf_file struct ht_elf_file own, debug = {0};
    open_own_file(module, &own);
    if (ht_has_dwarf(&own))
        module->debug_info = ht_debug_info_create(&own);
    else if (ht_debug_file_open(&debug, module->root, &own, module->build_id.text))
        module->debug_info = ht_debug_info_create(&debug);
    module->has_read_debug_info = true;
    return module->debug_info;
}

size_t ht_module_bytes(const struct ht_module *module) {
    return ht_symbol_table_bytes(&module->symbols) + ht_symbol_table_bytes(&module->debug_symbols) +
           ht_debug_info_bytes(module->debug_info);
}

void ht_module_drop_contents(struct ht_module *module) {
    ht_symbol_table_deinit(&module->symbols);
    ht_symbol_table_deinit(&module->debug_symbols);
    ht_debug_info_destroy(module->debug_info);
    module->debug_info = NULL;
    module->has_read_symbols = module->has_read_debug_symbols = module->has_read_debug_info = false;
}
