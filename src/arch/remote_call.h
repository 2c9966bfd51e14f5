// What injecting a call into another process takes on this processor. A port adds one header with the same names.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64_remote_call.h"
#else
#error "heaptide runs on x86-64 only"
#endif
