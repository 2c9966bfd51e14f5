// Lets a Python program, through ctypes, see its own stack as the frame walker does.
#include <dlfcn.h>
#include <stdio.h>

#include "stack/python_frames.h"
#include "stack/python_objects.h"

enum { MAX_CALLS = 64, MAX_TEXT_BYTES = 256 };

static const struct ht_python_layout *layout;

void choose_layout(unsigned minor, int free_threaded) {
    layout = ht_python_layout(minor, free_threaded);
}

static size_t walk(struct ht_python_call calls[MAX_CALLS]) {
    const void *(*thread_state)(void) = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    struct ht_python_cursor cursor = ht_python_cursor(layout, thread_state());
    ht_python_cursor_open(layout, &cursor);
    return ht_python_walk(layout, cursor, calls, MAX_CALLS, true);
}

// Writes "name:file:line\n" for each frame, innermost first.
void describe_stack(char *text) {
    struct ht_python_call calls[MAX_CALLS];
    struct ht_python_location place;
    for (size_t i = 0, count = walk(calls); i < count; i++) {
        if (!ht_python_location(layout, calls[i].frame, &(struct ht_python_bookmark){0}, &place))
            continue;
        text += ht_python_string(layout, place.name, text, MAX_TEXT_BYTES);
        *text++ = ':';
        text += ht_python_string(layout, place.file, text, MAX_TEXT_BYTES);
        text += sprintf(text, ":%u\n", place.line);
    }
}

// Writes the name of the thread that a caller is starting.
void name_started_thread(char *name) {
    struct ht_python_call calls[MAX_CALLS];
    ht_python_dict_next *dict_next = dlsym(RTLD_DEFAULT, "PyDict_Next");
    for (size_t i = 0, count = walk(calls); i < count; i++)
        if (ht_python_thread_name(layout, dict_next, calls[i].frame, name, MAX_TEXT_BYTES))
            return;
}
