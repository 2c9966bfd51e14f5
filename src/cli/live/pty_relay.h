// The process that stands between a program's pseudo-terminal and the real one. See console.h.
#pragma once

#include <limits.h>

#include "top/backlog.h"

// What the recorder, the keeper and the view all have mapped.
struct ht_console_shared {
    struct ht_tty tty;
    char path[PATH_MAX];   // Of the capture, from HT_ORDER_BEGIN on.
    struct ht_error error; // Why the view cannot be shown, if the keeper ends without a word.
    struct ht_backlog backlog;
};

// Sends one byte when it is ready, and then answers each `enum ht_top_order` with another.
__attribute__((noreturn)) void ht_keep_console(struct ht_console_shared *shared, int orders_fd, int master_fd,
                                               bool has_input);

// Sends an order, and waits for its answer: for good if `patience_ms` is -1. With an `fd` of -1 it does nothing.
void ht_give_order(int fd, char order, int patience_ms);
