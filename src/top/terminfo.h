// Finds the terminal's description, wherever this system keeps it and whichever system ncurses was built on.
#pragma once

#include "top/tty.h"

// Returns its name, and sets the terminal's `reset_sequence`. NULL on failure. It changes this process's environment.
const char *ht_terminfo_find(struct ht_tty *tty, struct ht_error *error);
