// The process that stands between a program's pseudo-terminal and the real one. See console.h.
#pragma once

#include <limits.h>

#include "top/backlog.h"

// What the recorder, the relay and the view all have mapped.
struct ht_console_shared {
    struct ht_tty tty;
    char path[PATH_MAX];   // Of the capture, from HT_TOP_BEGIN on.
    struct ht_error error; // Why the view cannot be shown, if the relay ends without a word.
    struct ht_backlog backlog;
};

// Sends one byte when it is ready, and then answers each `enum ht_top_request` with another.
__attribute__((noreturn)) void ht_relay_console(struct ht_console_shared *shared, int requests_fd, int master_fd,
                                                bool has_input);

// Sends a request, and waits for its answer: for good if `timeout_ms` is -1. With an `fd` of -1 it does nothing.
void ht_send_top_request(int fd, char request, int timeout_ms);
