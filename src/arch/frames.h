// Registers, stack frames and signal frames on this processor, for the unwinders.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/frames.h"
#elif defined(__aarch64__)
#include "arch/aarch64/frames.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
