// glibc's jmp_buf. A port adds one header with the same names.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64_jumps.h"
#else
#error "heaptide runs on x86-64 only"
#endif
