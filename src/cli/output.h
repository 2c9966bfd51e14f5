// Where a report goes. A file appears whole or not at all, and a failed write is never missed.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"

enum { HT_EXIT_ABOVE_LIMIT = 1, HT_EXIT_BAD_INPUT = 2 };

// Gives the failure that a command is about to return another exit status than the command's usual one.
static inline bool ht_fail_with_status(int status) {
    ht_failure_status = status;
    return false;
}

// An output must not move while it is open.
struct ht_output {
    FILE *stream;
    int fd;
    const char *name;
    char *path; // Where the temporary file goes when it is whole. NULL if there is none.
    bool may_overwrite;
    int write_errno;
};

// Makes a closed pipe or a limit on file size an error rather than a signal. Children would inherit that.
void ht_survive_failed_writes(void);

// Writes "heaptide: ..." as one printable line on standard error.
HT_PRINTF(1) void ht_tell(const char *format, ...);

// For what is made from no file.
void ht_output_to_standard(struct ht_output *output);

// NULL, "-" or /dev/stdout.
bool ht_is_standard_output(const char *path);

// Whether writing to `path` would harm the file that is read as `input_path`. Either may be "-".
bool ht_output_is_input(const char *path, const char *input_path);

// Fails if ht_output_is_input, saying that the output is `what`, such as "the baseline", itself.
bool ht_output_spares(const char *path, const char *input_path, const char *what, struct ht_error *error);

// Refuses to write to the capture at `capture_path`, if any, by whatever name.
bool ht_output_open(struct ht_output *output, const char *path, bool may_overwrite, const char *capture_path,
                    struct ht_error *error);

// A reader that went away is no failure.
bool ht_output_close(struct ht_output *output, struct ht_error *error);

// Closes the output if the report is whole. Otherwise it leaves no file behind and `error` as it is, and returns false.
bool ht_output_finish(struct ht_output *output, bool is_whole, struct ht_error *error);
