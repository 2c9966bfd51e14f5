// Installs the hooks that do not take effect just by being exported under libc's names. The caller is guarded.
// A copy of the agent that is built into a program has no hooks at all, and these do nothing there.
#pragma once

#include "agent/core/state.h"

// What can be done from inside a hook, when the program has been started to be recorded.
void ht_hooks_install_early(void);

// Installs what the present recording and measures need, and removes what they do not. After the first measure the
// hooks on libc stay, since a test suite makes thousands.
void ht_hooks_update(void);

// In a forked child, finishes a change that another thread was making.
void ht_hooks_after_fork(void);

// Makes the call while no library can be loaded or unloaded, if ht_hooks_update might need that.
void ht_hooks_hold_loader_and_call(void call(void *context), void *context);
