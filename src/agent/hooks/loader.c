// Learns of the libraries that are loaded and unloaded.
#include <errno.h>

#include "agent/core/lock.h"
#include "agent/hooks/adapters.h"
#include "agent/hooks/parts.h"
#include "agent/hooks/python_modules.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/loader/redirect.h"
#include "agent/process/interpreter.h"
#include "agent/stacks/python.h"
#include "agent/threads/gate.h"
#include "agent/time/sample.h"

// Set once every loaded library has been examined, and for as long as each new one is.
static bool is_watching;

static void on_library_load(const struct ht_object *library) {
    ht_python_consider(library->map);
    ht_python_modules_examine(library->map);
    ht_pools_examine(library);
    ht_unwinders_examine(library->map);
    ht_handoff_hooks_examine(library);
}

static uintptr_t unbind_gmon_start(__attribute__((unused)) void *context, const char *name, uintptr_t address) {
    return strcmp(name, "__gmon_start__") == 0 ? 0 : address;
}

// dlopen is left alone: glibc finds RUNPATH and $ORIGIN by its caller's address. But the start files of every library
// call this weak function of gprof's, after relocation and before any constructor, under the loader's lock. A program
// that is built with -pg has its own, which comes first.
HT_EXPORT void __gmon_start__(void) { // NOLINT(bugprone-reserved-identifier,misc-use-internal-linkage)
    int error = errno;
    ht_upcall_init();
    bool was_guarded = ht_guard();
    struct ht_object library;
    bool is_wanted = ht_load(is_watching) || ht_agent.level, came_late = !ht_next.is_before_libc;
    if ((is_wanted || came_late) && ht_object_at((uintptr_t)__builtin_return_address(0), &library)) {
        if (is_wanted)
            on_library_load(&library);
        if (came_late) // So that nothing points to the agent once it has stopped. The call is never made again.
            ht_redirect_imports(&library, unbind_gmon_start, NULL);
    }
    ht_set_guard(was_guarded);
    if (!ht_python_is_as_last_seen() && ht_enter()) { // An interpreter is hooked before it has run.
        ht_python_watch();
        ht_leave();
    }
    errno = error;
}

void ht_libraries_watch(bool is_needed) {
    if (ht_exchange(is_watching, is_needed) == is_needed)
        return;
    ht_unwinders_watch(is_needed);
    if (!is_needed)
        return;
    // Libraries find __gmon_start__ only in the global scope. At its end, the agent displaces nobody's symbols.
    if (!ht_next.is_before_libc)
        dlopen(ht_own_link()->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    // A forked child that finishes its parent's change may have no tables.
    ht_pools_examine_all(!ht_agent.has_tables || ht_ledger.header->may_have_earlier_blocks);
}

// Once a library has been unloaded, its addresses may come to mean another's.
HT_EXPORT int dlclose(void *handle) {
    ht_next_require();
    bool was_guarded = ht_tls.is_guarded, has_entered = ht_enter();
    ht_set_guard(true);
    ht_interpreter_pin();
    int32_t pid = ht_agent.pid;
    bool is_locked = has_entered && ht_lock();
    ht_add(ht_objects.closing, has_entered);
    if (is_locked)
        ht_unlock();
    if (has_entered) {
        ht_time_samples_wait();
        ht_leave();
    }
    ht_set_guard(was_guarded);
    int result = ht_next.dlclose(handle);
    ht_cache_drop_all(&ht_objects.sites);
    if (has_entered && ht_agent.pid == pid) // Unless a destructor forked.
        ht_add(ht_objects.closing, (uint32_t)-1);
    ht_set_guard(true);
    if (ht_load(is_watching) && !was_guarded && ht_objects_can_be_found())
        ht_pools_note_unloading();
    ht_set_guard(was_guarded);
    return result;
}
