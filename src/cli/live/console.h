// Puts the live view between a program and its terminal.
//
// The program gets a pseudo-terminal in place of the real one, but stays in its session and process group, so that
// Ctrl-C and job control work as ever. Two more processes join it. The relay drains the pseudo-terminal into a
// backlog, and is too simple to fail or to be slow. Its child shows the view; when that has gone, for any reason, the
// relay restores the terminal and passes on the output, the keys and the window's size for as long as anyone needs it.
#pragma once

#include "base/error.h"

struct ht_console {
    int requests_fd;
    int error_fd; // What was standard error, if that has been replaced; otherwise -1.
    struct ht_console_shared *shared;
};

// Call it before there are threads. It replaces those of this process's standard descriptors that are the terminal.
bool ht_console_open(struct ht_console *console, struct ht_error *error);

// The callbacks of a `struct ht_viewer` whose context is the console.
void ht_console_begin(void *console, const char *path);
void ht_console_suspend(void *console);
void ht_console_resume(void *console);

// Returns when the terminal is as it was and has all the output so far, and is standard error again if it was.
void ht_console_close(struct ht_console *console);
