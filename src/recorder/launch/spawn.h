// Starts the command in two steps, because the capture is named after a pid and must exist before anything runs.
#pragma once

#include "exec/executable.h"
#include "ledger/handshake.h"
#include "recorder/launch/relay.h"

struct ht_spawn {
    int pid, fd;
    enum ht_executable executable;
};

// Forks a child that waits. With `is_alone` set it is the only process to be recorded.
bool ht_spawn_prepare(struct ht_spawn *spawn, char *const *command, struct ht_settings settings, bool is_alone,
                      const struct ht_relay *relay, struct ht_error *error);

// Either of these follows. The first returns 0 once the command runs, or else the errno of exec.
int ht_spawn_execute(struct ht_spawn *spawn);
void ht_spawn_cancel(struct ht_spawn *spawn);
