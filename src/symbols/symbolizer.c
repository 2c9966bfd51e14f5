#include "symbols/symbolizer.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/text.h"
#include "symbols/cython.h"
#include "symbols/demangle.h"
#include "symbols/module.h"
#include "symbols/regular_file.h"

#define BUDGET_BYTES (256 * HT_MIB)

enum {
    MAX_DESCRIPTORS = 1024,
    // Each time a module is dropped, it may next lie idle for this many times longer than it took to read. So modules
    // that are used in turn and together exceed the budget are soon all kept, and not read anew for each address.
    GRACE_FACTOR = 20,
};

typedef HT_VECTOR(struct ht_module *) module_list;

struct ht_symbolizer {
    module_list modules, open_modules;
    HT_VECTOR(struct ht_elf_file) offered_files;
    size_t max_descriptors, held_bytes;
    ht_buffer symbol_name, debug_names;
    struct ht_cython cython;
    bool wants_runtime_lines;
    int root;
};

struct ht_symbolizer *ht_symbolizer_create(void) {
    struct ht_symbolizer *symbolizer = ht_new(struct ht_symbolizer, 1);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    symbolizer->max_descriptors = ht_min(limit.rlim_cur / 4 + 1, MAX_DESCRIPTORS);
    symbolizer->root = HT_OWN_ROOT;
    return symbolizer;
}

void ht_symbolizer_use_root(struct ht_symbolizer *symbolizer, int root) {
    symbolizer->root = root;
}

void ht_symbolizer_destroy(struct ht_symbolizer *symbolizer) {
    if (!symbolizer)
        return;
    ht_vector_each (module, &symbolizer->modules)
        ht_module_destroy(*module);
    ht_vector_each (file, &symbolizer->offered_files)
        ht_elf_file_close(file);
    ht_vector_free(&symbolizer->offered_files);
    ht_vector_free(&symbolizer->modules);
    ht_vector_free(&symbolizer->open_modules);
    ht_vector_free(&symbolizer->symbol_name);
    ht_vector_free(&symbolizer->debug_names);
    ht_cython_deinit(&symbolizer->cython);
    free(symbolizer);
}

// A module without its descriptor still has names for as long as its file stays at its path.
static void close_longest_idle(module_list *open_modules) {
    struct ht_module **idlest = open_modules->items;
    ht_vector_each (module, open_modules)
        if ((*module)->used_at_ns < (*idlest)->used_at_ns)
            idlest = module;
    ht_close_at(&(*idlest)->fd);
    *idlest = open_modules->items[--open_modules->count];
}

void ht_symbolizer_offer(struct ht_symbolizer *symbolizer, int fd) {
    struct ht_elf_file file;
    if (ht_elf_file_adopt(&file, fd, symbolizer->root, ""))
        ht_vector_push(&symbolizer->offered_files, file);
}

struct ht_module *ht_symbolizer_add(struct ht_symbolizer *symbolizer, int fd, const char *path, const char *build_id) {
    ht_vector_each (file, &symbolizer->offered_files) {
        if (*build_id && strcmp(build_id, file->build_id.text) == 0) {
            ht_close_at(&fd);
            fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
        }
    }
    struct ht_module *module = ht_module_create(fd, symbolizer->root, path, build_id);
    module->used_at_ns = ht_now_ns();
    ht_vector_push(&symbolizer->modules, module);
    if (module->fd >= 0)
        ht_vector_push(&symbolizer->open_modules, module);
    if (symbolizer->open_modules.count > symbolizer->max_descriptors)
        close_longest_idle(&symbolizer->open_modules);
    return module;
}

static struct ht_module *module_to_drop(const struct ht_symbolizer *symbolizer, const struct ht_module *in_use) {
    struct ht_module *idlest = NULL;
    ht_vector_each (item, &symbolizer->modules) {
        struct ht_module *module = *item;
        if (module != in_use && ht_module_bytes(module) &&
            in_use->used_at_ns - module->used_at_ns >= module->grace_ns &&
            (!idlest || module->used_at_ns < idlest->used_at_ns))
            idlest = module;
    }
    return idlest;
}

static void keep_to_budget(struct ht_symbolizer *symbolizer, const struct ht_module *in_use) {
    while (symbolizer->held_bytes > BUDGET_BYTES) {
        struct ht_module *module = module_to_drop(symbolizer, in_use);
        if (!module)
            return;
        symbolizer->held_bytes -= ht_module_bytes(module);
        module->grace_ns = GRACE_FACTOR * module->reading_ns;
        ht_module_drop_contents(module);
    }
}

void ht_symbolizer_want_runtime_lines(struct ht_symbolizer *symbolizer) {
    symbolizer->wants_runtime_lines = true;
}

static bool is_runtime(const struct ht_module *module, const char *symbol) {
    static const char *const starts[] = {"ld-linux",   "ld-2.",    "libc.so",    "libc-2.",
                                         "libpthread", "python3.", "libpython3."};
    for (size_t i = 0; i < HT_COUNT(starts); i++)
        if (ht_starts_with(ht_base_name(module->path), starts[i]))
            return true;
    return strcmp(symbol, "_start") == 0;
}

static const char *symbol_name_at(struct ht_symbolizer *symbolizer, struct ht_module *module, uint64_t address) {
    ht_buffer *name = &symbolizer->symbol_name;
    const char *symbol = ht_module_symbol(module, address);
    name->count = 0;
    if (symbol)
        ht_put_demangled(name, symbol);
    ht_vector_push(name, 0);
    return (const char *)name->items;
}

static void add_from_debug_info(struct ht_symbolizer *symbolizer, struct ht_debug_info *info, uint64_t address,
                                ht_locations *locations) {
    symbolizer->debug_names.count = 0;
    ht_debug_info_look_up(info, address, locations, &symbolizer->debug_names);
    const char *name = (const char *)symbolizer->debug_names.items;
    ht_vector_each (location, locations) {
        location->function = name;
        name += strlen(name) + 1;
    }
}

static void find_locations(struct ht_symbolizer *symbolizer, struct ht_module *module, uint64_t address,
                           ht_locations *locations) {
    const char *symbol = symbol_name_at(symbolizer, module, address);
    struct ht_debug_info *info =
        symbolizer->wants_runtime_lines || !is_runtime(module, symbol) ? ht_module_debug_info(module) : NULL;
    locations->count = 0;
    if (info)
        add_from_debug_info(symbolizer, info, address, locations);
    if (!locations->count)
        ht_vector_push(locations, (struct ht_location){.function = "", .file = ""});
    // The symbol table knows which alias is public, and DWARF does not.
    if (*symbol)
        locations->items[0].function = symbol;
    if (locations->count == 1 && !*locations->items[0].function)
        locations->count = 0;
    ht_cython_restore(&symbolizer->cython, module, locations);
}

void ht_symbolizer_look_up(struct ht_symbolizer *symbolizer, struct ht_module *module, uint64_t address,
                           ht_locations *locations) {
    size_t bytes_before = ht_module_bytes(module);
    int64_t start_ns = ht_now_ns();
    find_locations(symbolizer, module, address, locations);
    module->used_at_ns = ht_now_ns();
    size_t bytes_read = ht_module_bytes(module) - bytes_before;
    if (bytes_read) {
        module->reading_ns += module->used_at_ns - start_ns;
        symbolizer->held_bytes += bytes_read;
        keep_to_budget(symbolizer, module);
    }
}
