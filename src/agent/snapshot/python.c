#include "agent/snapshot/python.h"

#include "agent/core/system.h"
#include "agent/stacks/python.h"

static struct {
    int (*is_initialized)(void); // Stored last. Release, with the acquire in ht_snapshot_python_is_running.
    const struct ht_python_layout *layout;
    const void *runtime;
    int (*is_finalizing)(void), (*holds_gil)(void), (*take_gil)(void);
    void (*release_gil)(int state);
    int (*add_pending_call)(int (*function)(void *), void *argument);
    int (*add_call_for_any)(void *interpreter, int (*function)(void *), void *argument, int flags);
    void *(*main_interpreter)(void), *(*thread_state)(void);
    void *(*current_state)(void), *(*first_state)(void *interpreter), *(*swap_state)(void *state);
    void (*stop_the_world)(void *interpreter), (*start_the_world)(void *interpreter); // Since 3.14.
} python;

void ht_snapshot_python_find(bool among_all) {
    if (ht_load(python.is_initialized))
        return;
    const struct link_map *map = ht_load(ht_python.object.map);
    map = !map && among_all ? ht_definer_of(_r_debug.r_map, "_PyRuntime") : map;
    if (!map)
        return;
    python.runtime = ht_address_in(map, "_PyRuntime");
    python.layout = ht_python_identify(map, python.runtime,
                                       map == ht_python.object.map ? ht_python.code_type
                                                                   : ht_address_from(_r_debug.r_map, "PyCode_Type"));
    python.add_call_for_any = ht_address_in(map, "_PyEval_AddPendingCall");
    python.is_finalizing =
        ht_address_in(map, ht_symbol_in(map, "Py_IsFinalizing") ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    python.holds_gil = ht_address_in(map, "PyGILState_Check");
    python.take_gil = ht_address_in(map, "PyGILState_Ensure");
    python.release_gil = ht_address_in(map, "PyGILState_Release");
    python.add_pending_call = ht_address_in(map, "Py_AddPendingCall");
    python.main_interpreter = ht_address_in(map, "PyInterpreterState_Main");
    python.thread_state = ht_address_in(map, "PyGILState_GetThisThreadState");
    python.current_state =
        ht_address_in(map, ht_symbol_in(map, "PyThreadState_GetUnchecked") ? "PyThreadState_GetUnchecked"
                                                                           : "_PyThreadState_UncheckedGet");
    python.first_state = ht_address_in(map, "PyInterpreterState_ThreadHead");
    python.swap_state = ht_address_in(map, "PyThreadState_Swap");
    python.stop_the_world = ht_address_in(map, "_PyEval_StopTheWorld");
    python.start_the_world = ht_address_in(map, "_PyEval_StartTheWorld");
    if (python.layout && python.is_finalizing && python.holds_gil && python.take_gil && python.release_gil &&
        python.add_pending_call && python.main_interpreter && python.thread_state && python.current_state &&
        python.first_state && python.swap_state)
        ht_release(python.is_initialized, (int (*)(void))ht_address_in(map, "Py_IsInitialized"));
}

bool ht_snapshot_python_is_running(void) {
    return ht_acquire(python.is_initialized) && python.is_initialized() && !python.is_finalizing();
}

bool ht_snapshot_python_holds_gil(void) {
    return python.holds_gil();
}

// It only reads, and a mutex that is not where the table says counts as free.
static bool are_pending_calls_locked(bool for_main_thread) {
    const struct ht_python_layout *layout = python.layout;
    const char *lock = for_main_thread && layout->runtime_pending_lock
                           ? (const char *)python.runtime + layout->runtime_pending_lock
                           : (const char *)python.main_interpreter() + layout->interpreter_pending_lock;
    if (layout->minor >= 13)
        return (ht_python_field(uint8_t, lock, 0) & HT_PYTHON_MUTEX_LOCKED) &&
               ht_python_field(int32_t, lock, HT_PYTHON_PENDING_LIMIT) ==
                   (for_main_thread ? HT_PYTHON_MOST_PENDING_FOR_MAIN : HT_PYTHON_MOST_PENDING);
    const void *semaphore = ht_python_pointer(lock, 0); // glibc's starts with its value.
    return ht_is_readable((uintptr_t)semaphore) && !ht_python_field(uint32_t, semaphore, 0);
}

bool ht_snapshot_python_call_soon(int function(void *argument), void *argument, bool on_any_thread) {
    on_any_thread = on_any_thread && python.add_call_for_any && python.layout->minor >= 12;
    // The holder may be the code that this thread was interrupted in, or a thread that a fork has left behind.
    if (are_pending_calls_locked(!on_any_thread))
        return false;
    if (on_any_thread)
        return python.add_call_for_any(python.main_interpreter(), function, argument, 0) == 0;
    return python.add_pending_call(function, argument) == 0;
}

bool ht_snapshot_python_is_collecting(void) {
    const void *interpreter = ht_snapshot_python_is_running() ? python.main_interpreter() : NULL;
    return interpreter && ht_python_is_collecting(python.layout, python.runtime, interpreter);
}

void ht_snapshot_python_call_alone(void function(void *context), void *context) {
    if (!ht_snapshot_python_is_running()) {
        function(context);
        return;
    }
    bool takes_gil = !python.holds_gil();
    int state = takes_gil ? python.take_gil() : 0;
    if (python.stop_the_world)
        python.stop_the_world(python.main_interpreter());
    function(context);
    if (python.stop_the_world)
        python.start_the_world(python.main_interpreter());
    if (takes_gil)
        python.release_gil(state);
}

static bool become(const struct ht_walk_thread *thread) {
    if (!thread->descriptor || !ht_is_readable(thread->descriptor))
        return false;
    ht_set_thread_descriptor(thread->descriptor);
    return true;
}

// Some types' tp_traverse looks for the interpreter in the current thread state. Since 3.12, making a state current
// takes the GIL, so the clone goes on as the thread that has it if there is one.
static void get_current_state(const struct ht_walk_thread *threads, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (become(&threads[i]) && python.current_state())
            return;
    become(&threads[0]);
    if (python.layout->minor >= 13) // CPython's own types no longer do, and the GIL may be between two threads.
        return;
    void *state = python.thread_state();
    python.swap_state(state ? state : python.first_state(python.main_interpreter()));
}

void ht_snapshot_python_prepare_clone(struct ht_walk_thread *threads, size_t count, bool is_end) {
    if (!python.is_initialized || !python.main_interpreter())
        return;
    for (size_t i = 0; is_end && i < count; i++)
        threads[i].python_state = become(&threads[i]) ? python.thread_state() : NULL;
    get_current_state(threads, count);
}
