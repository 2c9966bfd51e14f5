// Learns of the unwind tables that a program registers for the code that it generates.
#pragma once

#include "agent/loader.h"

// Hooks __register_frame and __deregister_frame for good, if the library has them. No other thread may be loading one.
void ht_unwinders_examine(const struct link_map *library);
