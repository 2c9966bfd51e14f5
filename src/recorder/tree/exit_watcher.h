// Tells when a process that is not our child has died. A zombie is dead, and exec is not death.
#pragma once

#include "base/error.h"

struct ht_exit_watcher {
    int fd; // Readable when it is time to ask. The caller closes it.
    int pid;
    bool has_pidfd; // Otherwise `fd` is a timer.
    uint64_t start_ticks;
};

bool ht_exit_watcher_init(struct ht_exit_watcher *watch, int pid, struct ht_error *error);
bool ht_exit_watcher_has_died(const struct ht_exit_watcher *watch, bool is_readable);
