// Installs the hooks that do not take effect just by being exported under libc's names. The caller is busy.
// A copy of the agent that is built into a program has no hooks at all, and these do nothing there.
#pragma once

#include "agent/loader/loader.h"
#include "stack/python_layout.h"

// What can be done from inside a hook, when the program has been started to be recorded.
void ht_hooks_install_early(void);

// Installs what the present recording and measures need, and removes what they do not.
void ht_hooks_update(void);

// In a forked child, finishes a change that another thread was making.
void ht_hooks_after_fork(void);

// Keeps the hooks on libc from being removed again.
void ht_hooks_keep(void);

// Makes the call while no library can be loaded or unloaded, if ht_hooks_update might need that.
void ht_hooks_hold_loader_and_call(void call(void *context), void *context);

// Returns false if the module lacks the functions that hooking CPython's three allocator domains takes.
// `type_holder` is the first object that may define its types.
bool ht_hook_python_allocators(const struct ht_object *python, const struct link_map *type_holder,
                               const struct ht_python_layout *layout);
