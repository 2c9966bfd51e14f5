// Pages, addresses, system calls and threads' descriptors on this processor.
//
// Each header in this folder stands for one with the same name in the processor's own. A port writes all of those.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/arch.h"
#elif defined(__aarch64__)
#include "arch/aarch64/arch.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
