// Sending the direct calls of a function elsewhere, by a branch in place of its first instruction.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/detours.h"
#elif defined(__aarch64__)
#include "arch/aarch64/detours.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
