#include "symbols/cython.h"

#include <ctype.h>

#include "base/text.h"

struct ht_known_cython_file {
    const struct ht_module *module;
    char *path;
    struct ht_cython_file file;
};

static void forget_names(struct ht_cython *cython) {
    ht_vector_each (name, &cython->names)
        free(*name);
    cython->names.count = 0;
}

void ht_cython_deinit(struct ht_cython *cython) {
    ht_vector_each (known, &cython->files) {
        free(known->path);
        ht_cython_file_deinit(&known->file);
    }
    forget_names(cython);
    ht_vector_free(&cython->files);
    ht_vector_free(&cython->names);
}

static const struct ht_cython_file *file_at(struct ht_cython *cython, const struct ht_module *module,
                                            const char *path) {
    ht_vector_each (known, &cython->files)
        if (known->module == module && strcmp(known->path, path) == 0)
            return &known->file;
    struct ht_known_cython_file known = {module, ht_copy_text(path)};
    ht_cython_file_init(&known.file, module->root, path, module->status.st_mtim.tv_sec);
    size_t index = ht_vector_push(&cython->files, known);
    return &cython->files.items[index].file;
}

// What follows the prefix of a function that the user wrote, or NULL. A wrapper only converts arguments, but where
// there is no debug information it is all that shows of the function that was inlined into it.
static const char *after_prefix(const struct ht_location *location) {
    static const char *const prefixes[] = {"__pyx_f_",          "__pyx_pf_", "__pyx_gb_", "__pyx_lambda_funcdef_",
                                           "__pyx_pymod_exec_", "__pyx_pw_"};
    const char *name = location->function;
    if (ht_starts_with(name, "__pyx_fuse_"))
        name = strstr(name + 1, "__pyx_");
    for (size_t i = 0; name && i < HT_COUNT(prefixes) - (*location->file != '\0'); i++)
        if (ht_starts_with(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    return NULL;
}

// Each scope is its length, its name and an underscore. Before a def's name there may be a serial number, so that
// 4load_rows is either load_rows or load.rows. Within the module, it is taken for a scope if it looks like a class.
static size_t scope_length(const char *name, const char *scope, bool is_within_module) {
    size_t length = strtoul(name, NULL, 10);
    if (!length || length >= strlen(scope) || scope[length] != '_' || !scope[length + 1])
        return 0;
    bool is_likely =
        !is_within_module || isupper((unsigned char)scope[*scope == '_']) || isdigit((unsigned char)scope[length + 1]);
    return is_likely ? length : 0;
}

// Table.grow, from 4shop_7kernels_5Table_2grow.
static char *name_from_symbol(const char *name, const char *module) {
    char *result = ht_new(char, strlen(name) + 1), *end = result;
    bool is_within_module = false;
    for (;;) {
        const char *scope = name + strspn(name, "0123456789");
        size_t length = scope_length(name, scope, is_within_module);
        if (!length) {
            memcpy(end, scope, strcspn(scope, "."));
            end[strcspn(scope, ".")] = '\0';
            return result;
        }
        bool is_module = length == strlen(module) && strncmp(scope, module, length) == 0;
        end = is_module ? result : stpcpy(mempcpy(end, scope, length), ".");
        is_within_module |= is_module;
        name = scope + length + 1;
    }
}

// Table.grow, from shop.kernels.Table.grow.
static char *name_from_traceback(const char *name, const char *module) {
    const char *within = name;
    ht_auto_free char *part = ht_format("%s.", module);
    for (const char *next = name; next; next = strchr(next, '.'), next += next != NULL)
        if (ht_starts_with(next, part))
            within = next + strlen(part);
    return ht_copy_text(within);
}

static char *function_name(const char *symbol, const char *mangled, const char *in_traceback, const char *module_path) {
    const char *file = ht_base_name(module_path);
    ht_auto_free char *module = ht_format("%.*s", (int)strcspn(file, "."), file);
    if (ht_starts_with(symbol, "__pyx_pymod_exec_"))
        return ht_copy_text("<module>");
    return *in_traceback ? name_from_traceback(in_traceback, module) : name_from_symbol(mangled, module);
}

void ht_cython_restore(struct ht_cython *cython, const struct ht_module *module, ht_locations *locations) {
    forget_names(cython);
    ht_vector_each (location, locations) {
        const char *mangled = after_prefix(location);
        if (!mangled)
            continue;
        struct ht_cython_place place = ht_cython_file_find(file_at(cython, module, location->file), location->line);
        // Cython's views of memory and its converters are written in Cython, in files such as <stringsource>.
        if (*place.file && !strstr(ht_base_name(place.file), ".p"))
            continue;
        char *name = function_name(location->function, mangled, place.function, module->path);
        ht_vector_push(&cython->names, name);
        *location = *place.file ? (struct ht_location){name, place.file, place.line}
                                : (struct ht_location){name, location->file, location->line};
    }
}
