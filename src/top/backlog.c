#include "top/backlog.h"

enum { ESCAPE = 0x1b, TAB_COLUMNS = 8 };

// Of `length` bytes from `position`, those before the ring's end.
static size_t unbroken(uint64_t position, uint64_t length) {
    return ht_min(length, HT_BACKLOG_BYTES - position % HT_BACKLOG_BYTES);
}

ssize_t ht_backlog_add_from(struct ht_backlog *backlog, int fd) {
    uint64_t added = backlog->added;
    ssize_t got = read(fd, backlog->bytes + added % HT_BACKLOG_BYTES, unbroken(added, ht_backlog_room(backlog)));
    if (got > 0)
        ht_release(backlog->added, added + (uint64_t)got); // With the acquire in ht_backlog_added.
    return got;
}

bool ht_backlog_pass_on(struct ht_backlog *backlog, const struct ht_tty *tty) {
    for (uint64_t passed = backlog->passed, end = ht_backlog_added(backlog); passed < end;) {
        size_t length = unbroken(passed, ht_min(end - passed, 4 * HT_KIB));
        if (!ht_tty_write(tty, backlog->bytes + passed % HT_BACKLOG_BYTES, length))
            return false;
        passed += length;
        ht_release(backlog->passed, passed); // With the acquire in ht_backlog_waiting.
    }
    return true;
}

struct scan {
    const struct ht_backlog *backlog;
    uint64_t next, end;
};

// 0 at the end.
static uint8_t next_byte(struct scan *scan) {
    return scan->next < scan->end ? scan->backlog->bytes[scan->next++ % HT_BACKLOG_BYTES] : 0;
}

// The rest of an ECMA-48 sequence. One that is left open ends with its line.
static void skip_sequence(struct scan *scan) {
    uint8_t kind = next_byte(scan), byte = kind;
    if (kind && strchr("]PX^_", kind)) {
        while (byte && byte != '\a' && byte != ESCAPE && byte != '\n')
            byte = next_byte(scan);
    } else if (kind == '[') {
        do
            byte = next_byte(scan);
        while (byte >= ' ' && byte < '@');
    } else {
        while (byte >= ' ' && byte < '0')
            byte = next_byte(scan);
    }
    scan->next -= byte == ESCAPE || byte == '\n';
}

void ht_backlog_recent_lines(const struct ht_backlog *backlog, size_t length, ht_buffer *text) {
    uint64_t end = ht_backlog_added(backlog);
    struct scan scan = {backlog, end - ht_min(end, ht_min(length, HT_BACKLOG_RECENT_BYTES)), end};
    size_t line_start = 0;
    bool has_returned = false; // As a progress bar does, to write its line again.
    ht_vector_resize(text, 0);
    while (scan.next < scan.end) {
        uint8_t byte = next_byte(&scan);
        if (byte == ESCAPE) {
            skip_sequence(&scan);
        } else if (byte == '\n') {
            line_start = ht_vector_push(text, 0) + 1;
        } else if (byte == '\b') {
            text->count = line_start + ht_without_last_character(text->items + line_start, text->count - line_start);
        } else if (byte >= ' ' || byte == '\t') {
            text->count = has_returned ? line_start : text->count;
            has_returned = false;
            do
                ht_vector_push(text, byte == '\t' ? ' ' : byte);
            while (byte == '\t' && (text->count - line_start) % TAB_COLUMNS);
        }
        has_returned |= byte == '\r';
    }
    if (text->count > line_start)
        ht_vector_push(text, 0);
}
