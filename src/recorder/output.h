// Makes the capture's file, without harming one that is there until the command has really started.
#pragma once

#include "base/error.h"

struct ht_output {
    int fd;
    char *path;      // As the user knows it.
    char *real_path; // NULL for a pipe or a device.
    char *temporary; // Where the file is until ht_output_keep, if it is to replace another.
};

// `path` is NULL for NAME-PID.heaptide, which gets a further number if it is taken.
bool ht_output_create(struct ht_output *output, const char *path, const char *name, int pid, bool overwrite,
                      struct ht_error *error);

bool ht_output_keep(struct ht_output *output, struct ht_error *error);

// Removes what ht_output_create made.
void ht_output_discard(const struct ht_output *output);

// Leaves the descriptor open.
void ht_output_deinit(struct ht_output *output);
