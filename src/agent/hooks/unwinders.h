// Learns of the unwind tables that a program registers for the code that it generates.
#pragma once

#include "agent/loader/loader.h"

// Hooks __register_frame and __deregister_frame, if the library has them. No other thread may be loading one.
void ht_unwinders_examine(const struct link_map *library);

// Examines every library, or takes the hooks out again. No other thread may be loading a library.
void ht_unwinders_watch(bool is_needed);
