#include "agent/process/interpreter.h"

#include <dlfcn.h>

#include "agent/core/fence.h"
#include "agent/core/system.h"
#include "agent/count/events.h"
#include "agent/loader/next.h"
#include "agent/objects/dead_names.h"
#include "agent/process/ending.h"
#include "agent/snapshot/moments.h"
#include "agent/stacks/python_cells.h"
#include "agent/stacks/python_threads.h"
#include "agent/store/rows.h"
#include "agent/threads/gate.h"
#include "agent/time/sample.h"
#include "agent/time/waits.h"
#include "stack/python_objects.h"

static struct {
    const struct ht_python_layout *layout; // NULL until the interpreter has been adopted.
    void (*destroy_code)(void *code);
    bool is_pinned;
} interpreter;

static void on_code_death(void *code) {
    const struct ht_python_layout *layout = ht_acquire(ht_python.layout);
    if (layout && ht_settings.takes_snapshots)
        ht_dead_names_add(layout, code);
    ht_python_cells_note_dead_code(code);
    ht_upcall_hook_python_modules(code);
    ht_add(*ht_python_deaths_near((uintptr_t)code), 1);
    ht_cache_drop_all(&ht_python.frames);
    interpreter.destroy_code(code);
}

static bool take_tables(void) {
    ht_python_cells_start();
    if (!ht_python.came_late && ht_syscall(SYS_gettid) == ht_agent.pid)
        ht_thread_rename(pthread_self(), HT_PYTHON_MAIN_THREAD);
    return ht_python_frames_start();
}

static bool has_had_other_threads(void) {
    const struct ht_thread *newest = ht_threads();
    return newest && (newest != ht_tls.thread || newest->next);
}

static void adopt_interpreter(void) {
    const char *runtime = ht_address_in(ht_python.map, "_PyRuntime");
    // A program may hold the one true copy of a library's variable.
    const struct link_map *type_holder = ht_python.came_late ? ht_python.map : _r_debug.r_map;
    char *code_type = ht_address_from(type_holder, "PyCode_Type");
    const struct ht_python_layout *layout = ht_python_identify(ht_python.map, runtime, code_type);
    ht_python.thread_state = ht_address_in(ht_python.map, "PyGILState_GetThisThreadState");
    struct ht_object object;
    if (!layout || !ht_python.thread_state || !ht_python_threads_adopt(ht_python.map, !ht_python.came_late) ||
        !ht_object_describe(ht_python.map, &object) ||
        (!ht_next.is_bypassed && !ht_upcall_hook_python(&object, type_holder, layout))) {
        ht_ledger_note(HT_NOTE_UNKNOWN_PYTHON);
        return;
    }
    ht_python_cells_adopt(ht_python.map);
    if (!take_tables())
        return;
    if (!has_had_other_threads())
        ht_fence_prepare(); // For wait_for_readers.
    void (**destructor)(void *) = (void *)(code_type + layout->object_header + HT_PYTHON_TYPE_DEALLOC);
    interpreter.destroy_code = *destructor;
    ht_fence_before_hooking();
    ht_release(*destructor, on_code_death); // With Python's own load of it.

    ht_python.current_state = ht_address_in(ht_python.map, layout->minor >= 13 ? "PyThreadState_GetUnchecked"
                                                                               : "_PyThreadState_UncheckedGet");
    if (!ht_python.current_state)
        ht_python.current_state = ht_python.thread_state;
    interpreter.layout = layout;
    ht_python.runtime = runtime;
    ht_python.code_type = code_type;
    ht_python.object = object;
    // Releases, with the acquires in ht_upcall_interpreter_changed and ht_python_begin_reading: the rest is stored.
    ht_release(ht_python.watched,
               (const uintptr_t *)(runtime + ht_python_offset(layout, runtime, layout->runtime_finalizing)));
    ht_release(ht_python.layout, layout);
    ht_waits_note_interpreter(layout, runtime, ht_symbol_in(ht_python.map, "_PyRuntime")->st_size);
    ht_upcall_hook_python_modules(NULL);
}

void ht_interpreter_find(void) {
    ht_python_cells_reset();
    if (ht_python.was_looked_for)
        return;
    ht_python.map = ht_definer_of(_r_debug.r_map, "Py_GetVersion");
    if (ht_python.map && ht_symbol_in(ht_python.map, "_PyRuntime"))
        adopt_interpreter();
    else if (ht_python.map)
        ht_ledger_note(HT_NOTE_UNKNOWN_PYTHON);
    ht_release(ht_python.was_looked_for, true); // With the acquire in ht_python_consider.
}

void ht_interpreter_pin(void) {
    if (interpreter.layout && *ht_python.map->l_name && !ht_exchange(interpreter.is_pinned, true))
        dlopen(ht_python.map->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

bool ht_interpreter_start(void) {
    return !interpreter.layout || take_tables();
}

static void mark_end(void) {
    ht_rss_scan_ask(0);
    ht_snapshot_at_end();
    if (!ht_events_begin())
        return;
    ht_rows_mark_end();
    ht_events_end(HT_EVENT_END, 0, 0, 0);
}

// For a second at most. A reader stores its flag and then loads the layout, and we have done the reverse. Without a
// barrier on both sides each could miss the other's store, and as at the gate, we pay for the readers' too.
static void wait_for_readers(void) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // A thread that we do not find takes a lock before it reads.
    if (has_had_other_threads())
        ht_fence_all_threads();
    unsigned naps = 0;
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        while (ht_acquire(thread->is_reading_python) && naps++ < 1000) // With ht_python_end_reading.
            ht_nap(1000);
}

HT_COLD void ht_upcall_interpreter_changed(void) {
    const uintptr_t *watched = ht_acquire(ht_python.watched); // With ht_python_consider and adopt_interpreter.
    if (watched == &ht_python_has_come) {
        if (ht_compare_exchange(ht_python.watched, &watched, &ht_python_never_changes))
            adopt_interpreter();
        return;
    }
    // Finalization frees the states of daemon threads, which may still be allocating.
    uintptr_t finalizing = ht_load(*watched);
    ht_release(ht_python.layout, finalizing ? NULL : interpreter.layout); // With ht_python_begin_reading.
    if (finalizing && ht_agent.level)
        mark_end();
    else if (ht_agent.level)
        ht_rows_unmark_end();
    if (finalizing) {
        wait_for_readers();
        ht_time_samples_wait();
    }
    // Release, so that no thread skips this function before the end has been marked: see ht_python_is_as_last_seen.
    ht_release(ht_python.last_seen, finalizing);
}
