// Stubs that stand in for a function of any signature. A port adds one header with the same names.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64_trampolines.h"
#else
#error "heaptide runs on x86-64 only"
#endif
