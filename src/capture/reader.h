// Restores a capture from its file or stream. Any prefix of a capture opens, and is then not `complete`.
#pragma once

#include "capture/capture.h"
#include "capture/feed.h"
#include "capture/redaction.h"

// Each initialises `capture`, and on failure leaves nothing to free. The path "-" is standard input.
bool ht_capture_open(struct ht_capture *capture, const char *path, struct ht_error *error);
bool ht_capture_parse(struct ht_capture *capture, const uint8_t *bytes, size_t length, struct ht_error *error);

// Fails for a capture that was cut before any figure. Its zeros would say that the program used nothing.
bool ht_capture_check_has_figures(const struct ht_capture *capture, struct ht_error *error);

// Keeps a capture in step with a file or a stream that is still growing. The capture has no event log.
struct ht_reader {
    struct ht_capture capture; // As of the latest commit.
    struct ht_feed feed;
    bool has_ended;           // Nothing more will come, whether or not the capture is complete.
    uint64_t commits;         // How many have been taken in.
    uint64_t stacks_revision; // Changes with the symbols, frames and nodes.

    struct ht_redaction redaction;
    ht_buffer uncommitted;      // Chunks.
    bool is_replaced;           // The uncommitted chunks belong to a new file, which takes over at its first commit.
    bool ran_out_of_memory;     // The recorder ran out.
    uint64_t next_start, start; // Of the first chunk of that file, and of the one that `capture` came from.
};

// Reads nothing yet. A failure leaves nothing to close.
bool ht_reader_follow(struct ht_reader *reader, const char *path, struct ht_error *error);
void ht_reader_close(struct ht_reader *reader);

// Takes in what has been committed since the last call, without waiting. After a failure the capture must not be used.
bool ht_reader_catch_up(struct ht_reader *reader, struct ht_error *error);
