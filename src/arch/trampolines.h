// Stubs that stand in for a function of any signature.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/trampolines.h"
#elif defined(__aarch64__)
#include "arch/aarch64/trampolines.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif

enum { HT_TRAMPOLINE_BYTES = 16 };

// Defines `count` trampolines, HT_TRAMPOLINE_BYTES apart from `name` on. Each one calls
//
//     uintptr_t handler(uint32_t index, const uintptr_t *arguments)
//
// with its own index and the call's first six arguments, and then jumps to the address that the handler returns. So no
// frame of ours is on the stack while that function runs. Arguments in floating-point registers are not kept.
#define HT_DEFINE_TRAMPOLINES(name, count, handler) HT_DEFINE_EXPANDED_TRAMPOLINES(name, count, handler)
