#include "agent/stacks/python.h"

#include <dlfcn.h>

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/count/events.h"
#include "agent/hooks/hooks.h"
#include "agent/loader/next.h"
#include "agent/stacks/python_cells.h"
#include "agent/stacks/python_threads.h"
#include "agent/store/rows.h"
#include "agent/store/rss_scan.h"
#include "agent/store/stack_table.h"
#include "agent/threads/gate.h"
#include "agent/time/sample.h"
#include "agent/time/waits.h"

static const uintptr_t never_changes = 0, has_changed = 1;

HT_HOT struct ht_python ht_python = {.watched = &never_changes};
uint64_t ht_python_generations[512];

static struct {
    const struct link_map *map;
    const struct ht_python_layout *layout;
    void (*destroy_code)(void *code);
    bool was_looked_for, came_late, is_pinned;

    // Under the lock.
    char *text;
    struct reading {
        uintptr_t code;
        uint64_t generation;
        struct ht_python_bookmark bookmark;
    } readings[61];
} interpreter;

static void on_code_death(void *code) {
    ht_python_cells_note_dead_code(code);
    ht_add(*ht_python_generation_of((uintptr_t)code), HT_GOLDEN_RATIO);
    ht_cache_drop_all(&ht_python.frames);
    interpreter.destroy_code(code);
}

static const struct ht_python_layout *identify(const char *runtime, const char *code_type) {
    const char *(*get_version)(void) = ht_address_in(interpreter.map, "Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    if (strncmp(version, "3.", 2) != 0 || !code_type)
        return NULL;
    version += 2;
    unsigned minor = (unsigned)ht_scan_number(&version, 10);
    bool free_threaded = minor >= 13 && ht_python_field(uint64_t, runtime, HT_PYTHON_RUNTIME_FREE_THREADED);
    const struct ht_python_layout *layout = ht_python_layout(minor, free_threaded);
    bool fits = layout && ht_python_field(size_t, code_type, layout->object_header + HT_PYTHON_TYPE_BASICSIZE) ==
                              layout->code_size;
    return fits ? layout : NULL;
}

static bool take_tables(void) {
    unsigned set_bits = ht_settings.level != HT_LEVEL_SAMPLE ? 12 : 10;
    ht_cache_init(&ht_python.frames, ht_pages_take(HT_CACHE_BYTES(set_bits)), set_bits);
    memset(interpreter.readings, 0, sizeof interpreter.readings);
    interpreter.text = ht_pages_take(HT_LEDGER_TEXT_BYTES);
    ht_python_cells_start();
    if (!interpreter.came_late && ht_syscall(SYS_gettid) == ht_agent.pid)
        ht_thread_rename(pthread_self(), HT_PYTHON_MAIN_THREAD);
    return ht_python.frames.entries && interpreter.text;
}

static bool has_had_other_threads(void) {
    const struct ht_thread *newest = ht_threads();
    return newest && (newest != ht_tls.thread || newest->next);
}

static void adopt_interpreter(void) {
    const char *runtime = ht_address_in(interpreter.map, "_PyRuntime");
    // A program may hold the one true copy of a library's variable.
    const struct link_map *type_holder = interpreter.came_late ? interpreter.map : _r_debug.r_map;
    char *code_type = ht_address_in(ht_definer_of(type_holder, "PyCode_Type"), "PyCode_Type");
    const struct ht_python_layout *layout = identify(runtime, code_type);
    ht_python.thread_state = ht_address_in(interpreter.map, "PyGILState_GetThisThreadState");
    struct ht_object object;
    if (!layout || !ht_python.thread_state || !ht_python_threads_adopt(interpreter.map, !interpreter.came_late) ||
        !ht_object_describe(interpreter.map, &object) ||
        (!ht_next.is_bypassed && !ht_hook_python_allocators(&object, type_holder, layout))) {
        ht_ledger_note(HT_NOTE_UNKNOWN_PYTHON);
        return;
    }
    ht_python_cells_adopt(interpreter.map);
    if (!take_tables())
        return;
    if (!has_had_other_threads())
        ht_fence_prepare(); // For wait_for_readers.
    void (**destructor)(void *) = (void *)(code_type + layout->object_header + HT_PYTHON_TYPE_DEALLOC);
    interpreter.destroy_code = *destructor;
    ht_release(*destructor, on_code_death);

    ht_python.current_state = ht_address_in(interpreter.map, layout->minor >= 13 ? "PyThreadState_GetUnchecked"
                                                                                 : "_PyThreadState_UncheckedGet");
    if (!ht_python.current_state)
        ht_python.current_state = ht_python.thread_state;
    size_t flag = layout->runtime_finalizing;
    interpreter.layout = layout;
    ht_python.runtime = runtime;
    ht_python.code_type = code_type;
    ht_python.object = object;
    ht_release(ht_python.watched,
               (const uintptr_t *)(runtime + (layout->minor >= 13 ? ht_python_field(size_t, runtime, flag) : flag)));
    ht_release(ht_python.layout, layout);
    ht_waits_note_interpreter(layout, runtime, ht_symbol_in(interpreter.map, "_PyRuntime")->st_size);
}

void ht_python_look_for_interpreter(void) {
    ht_python_cells_reset();
    if (interpreter.was_looked_for)
        return;
    interpreter.map = ht_definer_of(_r_debug.r_map, "Py_GetVersion");
    if (interpreter.map && ht_symbol_in(interpreter.map, "_PyRuntime"))
        adopt_interpreter();
    else if (interpreter.map)
        ht_ledger_note(HT_NOTE_UNKNOWN_PYTHON);
    ht_release(interpreter.was_looked_for, true);
}

void ht_python_consider(const struct link_map *map) {
    const struct link_map *none = NULL;
    if (!ht_acquire(interpreter.was_looked_for) || ht_load(interpreter.map) || !ht_symbol_in(map, "_PyRuntime") ||
        !ht_compare_exchange(interpreter.map, &none, map))
        return;
    interpreter.came_late = true;
    ht_release(ht_python.watched, &has_changed);
}

void ht_python_pin_interpreter(void) {
    if (interpreter.layout && *interpreter.map->l_name && !ht_exchange(interpreter.is_pinned, true))
        dlopen(interpreter.map->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

bool ht_python_start(void) {
    return !interpreter.layout || take_tables();
}

static void mark_end(void) {
    ht_rss_scan_ask(0);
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
        while (ht_acquire(thread->is_reading_python) && naps++ < 1000)
            ht_nap(1000);
}

HT_COLD void ht_python_catch_up(void) {
    const uintptr_t *watched = ht_acquire(ht_python.watched);
    if (watched == &has_changed) {
        if (ht_compare_exchange(ht_python.watched, &watched, &never_changes))
            adopt_interpreter();
        return;
    }
    // Finalization frees the states of daemon threads, which may still be allocating.
    uintptr_t finalizing = ht_load(*watched);
    ht_release(ht_python.layout, finalizing ? NULL : interpreter.layout);
    if (finalizing && ht_agent.level)
        mark_end();
    else if (ht_agent.level)
        ht_rows_unmark_end();
    if (finalizing) {
        wait_for_readers();
        ht_time_samples_wait();
    }
    ht_release(ht_python.last_seen, finalizing);
}

static uint32_t intern_string(const struct ht_python_layout *layout, const void *string) {
    return ht_text_intern(interpreter.text, ht_python_string(layout, string, interpreter.text, HT_LEDGER_TEXT_BYTES));
}

HT_NOINLINE uint32_t ht_python_frame_learn(const struct ht_python_layout *layout, uint64_t generation,
                                           const struct ht_python_call *call) {
    if (!ht_lock())
        return 0;
    uintptr_t code = ht_python_field(uintptr_t, call->frame, layout->frame_code);
    struct reading *reading = &interpreter.readings[code / 16 % HT_COUNT(interpreter.readings)];
    if (reading->code != code || reading->generation != generation)
        *reading = (struct reading){code, generation};
    struct ht_python_place place;
    uint32_t frame = 0;
    if (ht_python_place(layout, call->frame, &reading->bookmark, &place))
        frame = ht_frame_intern((struct ht_ledger_frame){HT_FRAME_PYTHON, intern_string(layout, place.name),
                                                         intern_string(layout, place.file), place.line});
    ht_cache_put(&ht_python.frames, generation, call->key, frame);
    ht_unlock();
    if (frame)
        ht_python_cells_note_file(layout, place.file);
    return frame;
}
