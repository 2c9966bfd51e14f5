// Learns of the unwind tables that a program registers for the code that it generates.
// Asking the program's unwinder for its tables would deadlock, since it allocates under its own lock.
//
// A process may have several unwinders, such as a wheel's own libgcc. Each is redirected to hooks of its own, so that a
// table reaches the one that the loader chose.
#include "agent/core/lock.h"
#include "agent/hooks/parts.h"
#include "agent/loader/objects.h"
#include "agent/loader/registered_code.h"
#include "agent/threads/gate.h"
#include "agent/time/sample.h"

enum { REGISTER, DEREGISTER, FUNCTION_COUNT, MOST_UNWINDERS = 4 };

static struct ht_redirection unwinders[MOST_UNWINDERS][FUNCTION_COUNT];

static void call_original(size_t unwinder, size_t function, void *table) {
    ((void (*)(void *))unwinders[unwinder][function].original)(table);
}

static HT_NOINLINE void note_table(const void *table, uintptr_t caller) {
    bool has_entered = ht_enter(), is_locked = has_entered && ht_lock();
    struct ht_object compiler;
    ht_registered_code_add(table, is_locked && ht_object_at(caller, &compiler) ? &compiler : NULL);
    if (is_locked)
        ht_unlock();
    if (has_entered)
        ht_leave();
}

// The program may free the table as soon as this returns.
static HT_NOINLINE void forget_table(const void *table) {
    if (!table)
        return;
    ht_registered_code_remove(table);
    if (!ht_enter())
        return;
    if (ht_lock())
        ht_unlock();
    ht_time_samples_wait();
    ht_leave();
}

#define DEFINE_HOOKS(unwinder)                                                                                         \
    static void register_with_##unwinder(void *table) {                                                                \
        note_table(table, (uintptr_t)__builtin_return_address(0));                                                     \
        call_original(unwinder, REGISTER, table);                                                                      \
    }                                                                                                                  \
    static void deregister_with_##unwinder(void *table) {                                                              \
        forget_table(table);                                                                                           \
        call_original(unwinder, DEREGISTER, table);                                                                    \
    }

DEFINE_HOOKS(0)
DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(3)

static void (*const hooks[MOST_UNWINDERS][FUNCTION_COUNT])(void *) = {{register_with_0, deregister_with_0},
                                                                      {register_with_1, deregister_with_1},
                                                                      {register_with_2, deregister_with_2},
                                                                      {register_with_3, deregister_with_3}};

// False once the library has been unloaded, even if it has been loaded again.
static bool is_redirected(const struct ht_redirection *unwinder) {
    return unwinder->library && ht_link_is_at(unwinder->library, (uintptr_t)unwinder->original) &&
           ht_address_in(unwinder->library, unwinder->name) == unwinder->hook;
}

void ht_unwinders_examine(const struct link_map *library) {
    static const char *const names[FUNCTION_COUNT] = {"__register_frame", "__deregister_frame"};
    if (!ht_symbol_in(library, names[REGISTER]) || !ht_symbol_in(library, names[DEREGISTER]))
        return;
    size_t unused = MOST_UNWINDERS;
    for (size_t i = MOST_UNWINDERS; i--;) {
        if (!is_redirected(unwinders[i]))
            unused = i;
        else if (unwinders[i]->library == library)
            return;
    }
    if (unused == MOST_UNWINDERS)
        return;
    for (size_t function = 0; function < FUNCTION_COUNT; function++)
        unwinders[unused][function] = (struct ht_redirection){names[function], (void *)hooks[unused][function]};
    ht_redirect(unwinders[unused], FUNCTION_COUNT, library, true);
}

// A table may be freed unseen while the hooks are out. One that a hook was just adding is forgotten at the next start.
void ht_unwinders_watch(bool is_needed) {
    static bool has_stopped;
    for (size_t i = 0; !is_needed && i < MOST_UNWINDERS; i++)
        if (is_redirected(unwinders[i]))
            ht_redirect(unwinders[i], FUNCTION_COUNT, unwinders[i]->library, false);
    has_stopped |= !is_needed;
    if (has_stopped)
        ht_registered_code_remove(NULL);
    if (is_needed)
        ht_each_link (map)
            ht_unwinders_examine(map);
}
