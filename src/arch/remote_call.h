// What injecting a call into another process takes on this processor.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/remote_call.h"
#elif defined(__aarch64__)
#include "arch/aarch64/remote_call.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif
