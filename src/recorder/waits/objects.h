// Dicts and modules of another process's CPython. All of it works inside ht_remote_try, and any object may be garbage.
#pragma once

#include "stack/python_objects.h"

// What src/stack/python_objects.h needs in place of PyDict_Next. It is good until it is asked for with another layout.
ht_python_dict_next *ht_remote_dict_next(const struct ht_python_layout *layout);

// A dict's value for a string, or NULL. `dict` may be NULL, or no dict.
const void *ht_remote_item(const struct ht_python_layout *layout, const void *dict, const char *name);

// A module's global, or NULL. `module` may be NULL, or no module.
const void *ht_remote_global(const struct ht_python_layout *layout, const void *module, const char *name);

// sys.modules, from any frame; or NULL.
const void *ht_remote_sys_modules(const struct ht_python_layout *layout, const void *frame);
