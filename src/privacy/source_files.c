#include "privacy/source_files.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "base/text.h"
#include "privacy/names.h"

static const char *const settings_patterns[] = {"*settings*",   "*secret*",   "*credential*", "conf.py",
                                                "*[._]conf.py", "*config.py", "config[._]*",  "*.cfg.py"};

static uint64_t name_hash(const char *path) {
    return ht_hash_bytes(ht_base_name(path), strlen(ht_base_name(path)));
}

void ht_scripts_note_command(struct ht_scripts *scripts, const char *command) {
    ht_auto_free char *script = ht_script_of_command(command);
    if (script)
        *ht_map_insert(&scripts->names, name_hash(script)) = 1;
}

void ht_scripts_free(struct ht_scripts *scripts) {
    ht_map_free(&scripts->names);
}

static bool has_python_ending(const char *file) {
    const char *dot = strrchr(ht_base_name(file), '.');
    return dot && ht_is_listed(" .ipy .pxd .pxi .py .pyw .pyx .wsgi ", dot, strlen(dot));
}

static bool is_named_as_settings(const char *file) {
    for (size_t i = 0; i < HT_COUNT(settings_patterns); i++)
        if (fnmatch(settings_patterns[i], ht_base_name(file), 0) == 0)
            return true;
    // Django projects split theirs into settings/base.py, settings/production.py and so on.
    const char *name = ht_base_name(file), *folder = name - ht_min((size_t)(name - file), strlen("settings/"));
    return ht_starts_with(folder, "settings/");
}

bool ht_is_python_source(const struct ht_scripts *scripts, const char *file, const char *function) {
    if (ht_starts_with(ht_base_name(file), "In[")) // A notebook's cell; see names/notebook.h.
        return true;
    if (has_python_ending(file) && (strcmp(function, "<module>") != 0 || !is_named_as_settings(file)))
        return true;
    return ht_map_get(&scripts->names, name_hash(file));
}

enum ht_syntax ht_syntax_of(const char *file) {
    const char *dot = strrchr(ht_base_name(file), '.');
    bool is_like_c = dot && ht_is_listed(" .C .c .c++ .cc .cpp .cu .cuh .cxx .d .go .h .hh .hpp .hxx .inc .inl .ipp .m "
                                         ".mm .rs .swift .tcc .zig ",
                                         dot, strlen(dot));
    return is_like_c ? HT_SYNTAX_C : HT_SYNTAX_PYTHON;
}
