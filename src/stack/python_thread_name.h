// Before 3.14 the name of a threading.Thread never reaches the system, and from then on only 15 bytes of it do.
// This reads it from the Thread object, without making a Python object or running Python code.
#pragma once

#include "stack/python_objects.h"

// If `frame` runs threading.Thread.start or ._bootstrap, copies that thread's name and returns its length; otherwise
// returns 0. The caller is the thread that runs `frame`, and holds the GIL.
size_t ht_python_thread_name(const struct ht_python_layout *layout, ht_python_dict_next *dict_next, const void *frame,
                             char *name, size_t capacity);
