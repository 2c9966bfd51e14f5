// The user's terminal, and how to give it back as it was from any process and any signal handler.
#pragma once

#include <termios.h>

#include "base/error.h"
#include "base/text.h"

struct ht_tty {
    int in_fd, out_fd;        // Its own copies.
    struct termios modes;     // The user's.
    char reset_sequence[128]; // Leaves the full screen.
    bool is_taken;            // The full screen is up.
};

// Standard output must be the terminal, unless `looks_further` allows standard error or /dev/tty.
bool ht_tty_open(struct ht_tty *tty, bool looks_further);
void ht_tty_close(struct ht_tty *tty);

bool ht_tty_is_at(const struct ht_tty *tty, int fd);

// False in a background job, which must leave the terminal's modes and keys alone.
bool ht_tty_is_ours(const struct ht_tty *tty);

// Waits for a slow terminal, even if someone has made it non-blocking. Async-signal-safe.
bool ht_tty_write(const struct ht_tty *tty, const void *bytes, size_t length);

// For when ncurses cannot do it. Async-signal-safe.
void ht_tty_rescue(struct ht_tty *tty);
