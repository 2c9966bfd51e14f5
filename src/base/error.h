// Errors outside the agent. A function that fails returns false, having described the cause in one line.
#pragma once

#include "base/compiler.h"

struct ht_error {
    int os_errno; // 0 unless the system gave the cause.
    char message[1024];
};

// Both return false. ht_fail_os appends the system's words for `os_errno`, unless that is 0.
HT_PRINTF(3) bool ht_fail_os(struct ht_error *error, int os_errno, const char *format, ...);
#define ht_fail(error, ...) ht_fail_os(error, 0, __VA_ARGS__)

// Puts "context: " before the message, and returns false.
HT_PRINTF(2) bool ht_fail_while(struct ht_error *error, const char *format, ...);
