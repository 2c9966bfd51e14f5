// A small process beside the program that tells whether a signal to the recorder has reached the program too, since
// nothing in a signal says who else was sent it. The sentinel has the signal too if that went to the process group, as
// Ctrl-C does, or to each process in turn, as systemd's SIGTERM does.
#pragma once

#include <sys/signalfd.h>

#include "base/compiler.h"

struct ht_sentinel {
    int pid, fd; // -1 if there is none.
};

// Every signal must be blocked, and the inherited descriptors closed.
struct ht_sentinel ht_sentinel_start(int program);

// The first does not wait for the process to go.
void ht_sentinel_end(const struct ht_sentinel *sentinel);
void ht_sentinel_deinit(struct ht_sentinel *sentinel);

// May wait for a tenth of a second, for a sender that has not come to the others yet.
bool ht_sentinel_saw_program_get(const struct ht_sentinel *sentinel, int program,
                                 const struct signalfd_siginfo *signal);

// Someone may continue the program alone. While the sentinel watches, it then continues the recorder.
void ht_sentinel_watch_program(const struct ht_sentinel *sentinel, bool watches);
