// Makes the capture's file, without harming one that is there until the command has really started.
#pragma once

#include "capture/writer.h"

struct ht_destination_options {
    const char *path; // NULL for NAME-PID.heaptide. That, and a path with {time}, is numbered if it is taken.
    const char *name; // The NAME.
    bool has_fields;  // The path may hold {host}, {pid}, {rank} and {time}.
    bool overwrite;
    bool is_scratch;              // Nobody wants the capture afterwards.
    const char *how_to_overwrite; // For the message about a file that exists, such as "-f".
};

struct ht_destination {
    int fd;
    char *path;      // As the user knows it.
    char *real_path; // NULL for a pipe or a device.
    char *temporary; // Where the file is until ht_destination_keep, if it is to replace another.
    int keep_errno;  // Why it could not replace the other.
    char *notice;    // Says where the capture is, if it ended up under another name.
    bool is_rescued; // We chose that name.
};

bool ht_destination_create(struct ht_destination *output, const struct ht_destination_options *options, int pid,
                           struct ht_error *error);

bool ht_destination_keep(struct ht_destination *output, struct ht_error *error);

// Removes what ht_destination_create made.
void ht_destination_discard(const struct ht_destination *output);

// Leaves the descriptor open.
void ht_destination_deinit(struct ht_destination *output);

// For the end of a recording. If the destination's path no longer leads to the writer's file, this finds that file or
// saves the capture anew, and updates the destination's `path`, `notice` and `is_rescued`. `is_written` tells whether
// the writer's last write succeeded. Returns whether the capture is now saved.
bool ht_rescue_capture(struct ht_destination *output, struct ht_writer *writer, bool is_written,
                       struct ht_error *error);
