// Stubs that stand in for a function of any signature.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/trampolines.h"
#elif defined(__aarch64__)
#include "arch/aarch64/trampolines.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
