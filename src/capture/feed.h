// Cuts a capture's file or stream into whole, checked chunks, and can follow one that is still being written.
//
// A stream is a file's bytes, except that a "replaced" chunk is followed by the file that took over, header and all.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "capture/format.h"

// Bits.
enum {
    HT_FEED_FOLLOWS = 1,     // Never waits for input, and takes a file's end for the end only once its writer has gone.
    HT_FEED_SKIPS_EVENTS = 2 // Leaves out the chunks of the event log, where it can seek past them.
};

enum ht_feed_outcome {
    HT_FEED_START,   // A file's header: the first, or that of a replacement.
    HT_FEED_CHUNK,   // Any but a "replaced" chunk.
    HT_FEED_NOT_YET, // Only when following.
    HT_FEED_END,
    HT_FEED_FAILED,
};

struct ht_feed {
    int fd;     // -1 if all the bytes were given at the start.
    char *path; // NULL for standard input.
    unsigned options;
    bool is_file; // A regular one.

    struct ht_chunk_header header; // Of the latest chunk.
    const uint8_t *payload;        // It follows its header, and is valid until the next call.
    uint64_t offset;               // In a regular file, of what comes next.
    bool is_damaged;               // The input ended at a wrong checksum.

    ht_buffer bytes;
    size_t used;
    bool has_started, is_in_chunks, is_drained, was_locked;
    int64_t grown_ns;
};

// The path "-" is standard input. A failure leaves nothing to close.
bool ht_feed_open(struct ht_feed *feed, const char *path, unsigned options, struct ht_error *error);
void ht_feed_of_bytes(struct ht_feed *feed, const uint8_t *bytes, size_t length);
void ht_feed_close(struct ht_feed *feed);

static inline const char *ht_feed_name(const struct ht_feed *feed) {
    return feed->path ? feed->path : "standard input";
}

// An error does not name the input.
enum ht_feed_outcome ht_feed_next(struct ht_feed *feed, struct ht_error *error);

// After HT_FEED_END: whether the input ended within a chunk, and whether that was a commit, which says that nothing
// before it is missing.
bool ht_feed_is_cut(const struct ht_feed *feed);
bool ht_feed_ends_in_commit(const struct ht_feed *feed);

// A pipe holds little, so whoever follows one polls this descriptor between its calls for chunks, and has the feed
// hoard what has come. It is -1 when there is no need.
int ht_feed_pipe(const struct ht_feed *feed);
void ht_feed_hoard(struct ht_feed *feed);
