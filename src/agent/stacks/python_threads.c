#include "agent/stacks/python_threads.h"

#include "agent/core/attachment.h"
#include "agent/core/system.h"
#include "stack/python_objects.h"

static struct {
    ht_python_dict_next *dict_next;
    int (*holds_gil)(void);
    bool owns_main_thread;
} interpreter;

bool ht_python_threads_adopt(const struct link_map *map, bool owns_main_thread) {
    interpreter.dict_next = ht_address_in(map, "PyDict_Next");
    interpreter.holds_gil = ht_address_in(map, "PyGILState_Check");
    interpreter.owns_main_thread = owns_main_thread;
    return interpreter.dict_next;
}

// The calling thread's state, if it holds the GIL.
static const void *state_with_gil(const struct ht_python_layout *layout) {
    return layout && interpreter.holds_gil && interpreter.holds_gil() ? ht_python.thread_state() : NULL;
}

static void read_thread_name(const struct ht_python_layout *layout, const void *state, char *name, size_t capacity,
                             bool from_outermost) {
    struct ht_python_call call = {0};
    if (state) {
        struct ht_python_cursor cursor = ht_python_cursor(layout, state);
        ht_python_cursor_open(layout, &cursor);
        while (ht_python_walk(layout, cursor, &call, 1, false) && from_outermost)
            cursor.frame = ht_python_pointer(call.frame, layout->frame_previous);
    }
    name[call.frame ? ht_python_thread_name(layout, interpreter.dict_next, call.frame, name, capacity - 1) : 0] = '\0';
}

void ht_python_name_new_thread(char *name, size_t capacity) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    read_thread_name(layout, state_with_gil(layout), name, capacity, false);
}

void ht_python_name_own_thread(char *name, size_t capacity) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (interpreter.owns_main_thread && ht_syscall(SYS_gettid) == ht_agent.pid)
        memcpy(name, HT_PYTHON_MAIN_THREAD, sizeof HT_PYTHON_MAIN_THREAD);
    else
        read_thread_name(layout, state_with_gil(layout), name, capacity, true);
}

void ht_python_name_threads(void take_name(pthread_t handle, const char *name)) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    const void *own = layout && !layout->free_threaded && !ht_thread_is_injected() ? state_with_gil(layout) : NULL;
    // PyGILState_Check says yes to every thread once there has been a subinterpreter.
    if (!own || ht_python.current_state() != own)
        return;
    size_t handle = ht_python_offset(layout, ht_python.runtime, layout->thread_handle);
    const void *first = own;
    for (const void *state = own; state; state = ht_python_pointer(state, 0)) // The state before it.
        first = state;
    for (const void *state = first; state; state = ht_python_pointer(state, HT_PYTHON_THREAD_NEXT)) {
        char name[HT_THREAD_NAME_BYTES];
        read_thread_name(layout, state, name, sizeof name, true);
        if (*name)
            take_name(ht_python_field(pthread_t, state, handle), name);
    }
}
