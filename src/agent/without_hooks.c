// For a copy of the agent that is built into a program, and counts only what it is told of.
#include "agent/hooks/hooks.h"

#ifdef HT_WITHOUT_HOOKS

#include "agent/process/ending.h"

void ht_hooks_install_early(void) {
}

void ht_hooks_update(void) {
    ht_watch_for_exit();
}

void ht_hooks_after_fork(void) {
}

void ht_hooks_hold_loader_and_call(void call(void *context), void *context) {
    call(context);
}

void ht_upcall_hook_python_modules(__attribute__((unused)) const void *dead_code) {
}

bool ht_upcall_hook_python(__attribute__((unused)) const struct ht_object *python,
                           __attribute__((unused)) const struct link_map *type_holder,
                           __attribute__((unused)) const struct ht_python_layout *layout) {
    return false;
}

#endif
