// Everything that depends on the processor. A port adds one header beside x86_64.h with the same names.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64.h"
#else
#error "heaptide runs on x86-64 only"
#endif
