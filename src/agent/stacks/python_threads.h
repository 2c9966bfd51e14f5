// The names that Python gives its threads. The kernel does not know them, or knows them cut short.
#pragma once

#include "agent/stacks/python.h"

// Returns false if the interpreter lacks what is needed. One that was loaded late does not own the main thread.
bool ht_python_threads_adopt(const struct link_map *map, bool owns_main_thread);

// Inside pthread_create: the name of the threading.Thread that is being started, or an empty one.
void ht_python_name_new_thread(char *name, size_t capacity);

// Finds the name of the calling thread, which was running before we could see it start.
void ht_python_name_own_thread(char *name, size_t capacity);

// Finds the names of all the threads of the caller's interpreter. It does nothing unless the caller holds a GIL.
void ht_python_name_threads(void take_name(pthread_t handle, const char *name));
