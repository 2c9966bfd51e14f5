// The subcommands. Each is defined in the file of its name, and listed in main.c.
#pragma once

#include "cli/arguments.h"
#include "cli/output.h"

struct ht_command {
    const char *name;
    const char *purpose; // NULL for a command that help does not list.
    const char *usage;   // Lines that follow "usage: ".
    const char *details; // A paragraph.
    unsigned groups;     // Of options.
    int failure_status;  // If not HT_EXIT_BAD_INPUT.
    bool (*perform)(const struct ht_arguments *arguments, struct ht_error *error);
    // Optional. It also hears of options that could not be parsed.
    void (*pass_on_failure)(const struct ht_error *failure);
};

extern const struct ht_command ht_run_command, ht_attach_command, ht_summary_command, ht_report_command, ht_top_command,
    ht_leaks_command, ht_objects_command, ht_stacks_command, ht_diff_command, ht_export_command, ht_stream_command,
    ht_merge_command, ht_completion_command, ht_manual_command, ht_serve_command;
extern const struct ht_command *const ht_commands[]; // Ended by NULL.

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_each_listed_command(command)                                                                                \
    for (const struct ht_command *const *command = ht_commands; *command; command++)                                   \
        if ((*command)->purpose)
// NOLINTEND(bugprone-macro-parentheses)
