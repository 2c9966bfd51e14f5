// Errors outside the agent. A function that fails returns false, having described the cause in one line.
#pragma once

#include "base/compiler.h"

struct ht_error {
    int os_errno; // 0 unless the system gave the cause.
    char message[1024];
};

// Both return false. The second appends the system's words for `os_errno`.
HT_PRINTF(2) bool ht_fail(struct ht_error *error, const char *format, ...);
HT_PRINTF(3) bool ht_fail_os(struct ht_error *error, int os_errno, const char *format, ...);

// Puts "context: " before the message, and returns false.
HT_PRINTF(2) bool ht_fail_while(struct ht_error *error, const char *format, ...);
