// Tells installed code from the user's where a path alone cannot, by the other paths in the capture.
#pragma once

#include "base/dictionary.h"
#include "capture/capture.h"
#include "profile/roles.h"

// Set `capture`, and zero the rest. The capture is searched when a path first needs it.
struct ht_installs {
    const struct ht_capture *capture;
    bool is_searched;
    struct ht_dictionary environments, packages;
    size_t environment_count, package_count; // The dictionaries' later texts were only looked up.
    bool is_frozen;                          // By PyInstaller, which makes every Python path relative.
    struct ht_dictionary bootloaders;        // The frozen programs.
    size_t bootloader_count;
};

void ht_installs_deinit(struct ht_installs *installs);

// As ht_role_of_python_file and ht_role_of_module.
enum ht_role ht_installs_role_of_python_file(struct ht_installs *installs, const char *path);
enum ht_role ht_installs_role_of_module(struct ht_installs *installs, const char *path);

// For code that was generated at run time. See symbols/generated_names.h for what `file` may be.
enum ht_role ht_installs_role_of_generated_code(struct ht_installs *installs, const char *function, const char *file);
