// The subcommands. Each is defined in the file of its name, and listed in main.c.
#pragma once

#include "cli/arguments.h"

enum { HT_EXIT_BAD_INPUT = 2 };

struct ht_command {
    const char *name;
    const char *purpose;
    const char *usage;   // Lines that follow "usage: ".
    const char *details; // A paragraph.
    unsigned groups;     // Of options.
    int failure_status;
    // Returns 0, or fills `error` and returns the status to exit with.
    int (*perform)(const struct ht_arguments *arguments, struct ht_error *error);
};

extern const struct ht_command ht_run_command, ht_summary_command, ht_export_command;

// Writes "heaptide: ..." as one printable line on standard error.
HT_PRINTF(1) void ht_tell(const char *format, ...);
