// Recognising the instructions around a call on this processor.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/calls.h"
#elif defined(__aarch64__)
#include "arch/aarch64/calls.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
