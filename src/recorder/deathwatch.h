// Tells when a process that is not our child has died. A zombie is dead, and exec is not death.
#pragma once

#include "base/error.h"

struct ht_deathwatch {
    int fd; // Readable when it is time to ask. The caller closes it.
    int pid;
    bool has_pidfd; // Otherwise `fd` is a timer.
    uint64_t start_ticks;
};

bool ht_deathwatch_init(struct ht_deathwatch *watch, int pid, struct ht_error *error);
bool ht_deathwatch_has_died(const struct ht_deathwatch *watch, bool is_readable);
