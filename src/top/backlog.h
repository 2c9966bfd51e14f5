// What the program has written while the full screen hid the terminal: a ring in memory that two processes share.
// One process adds to it, and one at a time passes it on.
#pragma once

#include "base/bytes.h"
#include "top/tty.h"

#define HT_BACKLOG_BYTES (4 * HT_MIB)
// This much of the latest output stays in the ring to be looked at, even once it has been passed on.
#define HT_BACKLOG_RECENT_BYTES (256 * HT_KIB)

struct ht_backlog {
    uint64_t added, passed; // Counts of bytes. Each has one writer.
    uint8_t bytes[HT_BACKLOG_BYTES];
};

// Acquire, with the release in ht_backlog_add_from: the bytes up to the count are in the ring.
static inline uint64_t ht_backlog_added(const struct ht_backlog *backlog) {
    return ht_acquire(backlog->added);
}

// Acquire, with the release in ht_backlog_pass_on: the bytes that are passed on may be overwritten.
static inline uint64_t ht_backlog_waiting(const struct ht_backlog *backlog) {
    return ht_backlog_added(backlog) - ht_acquire(backlog->passed);
}

static inline uint64_t ht_backlog_room(const struct ht_backlog *backlog) {
    return HT_BACKLOG_BYTES - HT_BACKLOG_RECENT_BYTES - ht_backlog_waiting(backlog);
}

// The length of UTF-8 text after a backspace.
static inline size_t ht_without_last_character(const void *text, size_t length) {
    while (length > 1 && (((const uint8_t *)text)[length - 1] & 0xc0) == 0x80)
        length--;
    return length ? length - 1 : 0;
}

// There must be room. Returns what read does.
ssize_t ht_backlog_add_from(struct ht_backlog *backlog, int fd);

// Writes what is waiting. Fails if the terminal has gone.
bool ht_backlog_pass_on(struct ht_backlog *backlog, const struct ht_tty *tty);

// Replaces `text` with about the last `length` bytes, as a terminal would leave them but without its codes: lines
// that each end with a zero byte. They are not yet printable.
void ht_backlog_recent_lines(const struct ht_backlog *backlog, size_t length, ht_buffer *text);
