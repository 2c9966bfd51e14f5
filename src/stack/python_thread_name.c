#include "stack/python_thread_name.h"

#include <string.h>

#include "stack/python_frames.h"

static bool is_method_of_thread(const struct ht_python_layout *layout, const void *name) {
    size_t unqualified = layout->minor == 10 ? strlen("Thread.") : 0;
    return ht_python_matches(layout, name, HT_MATCH_WHOLE, &"Thread.start"[unqualified]) ||
           ht_python_matches(layout, name, HT_MATCH_WHOLE, &"Thread._bootstrap"[unqualified]);
}

size_t ht_python_thread_name(const struct ht_python_layout *layout, ht_python_dict_next *dict_next, const void *frame,
                             char *name, size_t capacity) {
    struct ht_python_location location;
    if (!ht_python_location(layout, frame, &(struct ht_python_bookmark){0}, &location) ||
        !ht_python_matches(layout, location.file, HT_MATCH_ENDING, "/threading.py") ||
        !is_method_of_thread(layout, location.name))
        return 0;
    const void *thread = (const void *)(ht_python_field(uintptr_t, frame, layout->frame_locals) & ~(uintptr_t)3);
    const void *string = thread ? ht_python_attribute(layout, dict_next, thread, "_name") : NULL;
    return ht_python_has_flag(layout, string, HT_PYTHON_FLAG_STRING) ? ht_python_string(layout, string, name, capacity)
                                                                     : 0;
}
