// What injecting a call into another process takes on this processor.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/remote_call.h"
#elif defined(__aarch64__)
#include "arch/aarch64/remote_call.h"
#else
#error "heaptide runs on x86-64 and aarch64 only"
#endif

// The labels of HT_DEFINE_REMOTE_CALL_STUB.
extern HT_HIDDEN const char ht_stub_start[], ht_stub_masked[], ht_stub_paused[], ht_stub_done[], ht_stub_end[];

#define ht_stub_offset(label) ((uintptr_t)(label) - (uintptr_t)ht_stub_start)
#define HT_STUB_BYTES ht_stub_offset(ht_stub_end)
