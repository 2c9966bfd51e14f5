// Makes the recorder transparent to signals and job control, though it stands between the program and its parent.
//
// The program stays in the recorder's process group, so a signal to the group, such as Ctrl-C, reaches it directly,
// and one to the recorder alone must be passed on. The sentinel tells which it was, and the ledger tells of a SIGTERM
// that was sent to just the two. A thread of its own passes signals on, so that they reach the program even while the
// recorder is stuck in a write.
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/signals.h"
#include "ledger/ledger.h"

struct ht_relay {
    int fd;      // Readable when a signal has come: `event_fd`, or `signal_fd` if the thread could not be started.
    int program; // 0 unless it is running. Changed under the lock.
    int signal_fd, event_fd;
    int sentinel_pid, sentinel_fd;   // -1 if there is no sentinel.
    struct ht_ledger_header *ledger; // A view of the first page of the program's, or zeros; or NULL.
    int64_t termination_ns;          // Of the last SIGTERM there that has stood for one of ours.
    pthread_t thread;
    pthread_mutex_t lock; // Held from reading a signal until it has been passed on.
    bool is_asked_to_end, is_over;
    sigset_t inherited_mask;
    struct sigaction inherited_child_action;
};

// Blocks every signal, for good.
bool ht_relay_init(struct ht_relay *relay, struct ht_error *error);
void ht_relay_deinit(struct ht_relay *relay);

// In the forked child: puts back what ht_relay_init changed.
void ht_relay_restore(const struct ht_relay *relay);

void ht_relay_start(struct ht_relay *relay, int program);

// For each image of the program, once its ledger has come.
void ht_relay_watch_ledger(struct ht_relay *relay, struct ht_ledger_header *ledger);

// For when the program has ended. The sentinel then exits while the capture is saved.
void ht_relay_end(struct ht_relay *relay);

// Call it when `fd` is readable. Returns whether a signal that came after the program's end asks the recorder to end.
bool ht_relay_forward(struct ht_relay *relay);

// Stops as the program has stopped, so that a shell sees it. Returns when either has been continued.
void ht_relay_stop_like_program(struct ht_relay *relay, int signal_number);
