#include "capture/feed.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/lock.h"

#define MOST_HOARDED (128 * HT_MIB)

// How long a file that nobody has locked may go without growing. It may be a copy in progress, or an older release's.
#define IDLE_TIMEOUT_NS (3 * HT_SECOND)
#define HEADER_TIMEOUT_NS (200 * HT_MILLISECOND)

static void take_descriptor(struct ht_feed *feed, int fd) {
    struct stat status;
    off_t offset = fstat(fd, &status) || !S_ISREG(status.st_mode) ? -1 : lseek(fd, 0, SEEK_CUR);
    feed->fd = fd;
    feed->is_file = offset >= 0;
    feed->offset = feed->is_file ? (uint64_t)offset : 0;
    feed->bytes.count = feed->used = 0;
    feed->is_in_chunks = feed->was_locked = false;
}

bool ht_feed_open(struct ht_feed *feed, const char *path, unsigned options, struct ht_error *error) {
    bool is_input = ht_is_dash(path);
    int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return ht_fail_os(error, errno, "cannot read %s", is_input ? "standard input" : path);
    *feed = (struct ht_feed){.path = is_input ? NULL : ht_copy_text(path), .options = options};
    take_descriptor(feed, fd);
    return true;
}

void ht_feed_of_bytes(struct ht_feed *feed, const uint8_t *bytes, size_t length) {
    *feed = (struct ht_feed){.fd = -1, .is_drained = true};
    ht_put_bytes(&feed->bytes, bytes, length);
}

void ht_feed_close(struct ht_feed *feed) {
    ht_close_at(&feed->fd);
    ht_vector_free(&feed->bytes);
    free(feed->path);
}

static size_t held(const struct ht_feed *feed) {
    return feed->bytes.count - feed->used;
}

static void consume(struct ht_feed *feed, size_t length) {
    feed->used += length;
    feed->offset += length;
}

// Returns what read does, and 0 too if it would have had to wait while following.
static ssize_t read_some(struct ht_feed *feed) {
    bool follows = feed->options & HT_FEED_FOLLOWS;
    if (feed->is_drained || (follows && !feed->is_file && poll(&(struct pollfd){feed->fd, POLLIN}, 1, 0) <= 0))
        return 0;
    if (feed->used) {
        memmove(feed->bytes.items, feed->bytes.items + feed->used, held(feed));
        feed->bytes.count -= feed->used;
        feed->used = 0;
    }
    // Little at a time, since what follows may be events to seek past.
    size_t wanted = ht_max(feed->bytes.count, (feed->is_file ? 16 : 64) * HT_KIB);
    ht_vector_reserve(&feed->bytes, feed->bytes.count + wanted);
    ssize_t got;
    do
        got = read(feed->fd, feed->bytes.items + feed->bytes.count, wanted);
    while (got < 0 && errno == EINTR);
    feed->bytes.count += (size_t)ht_max(got, 0);
    feed->is_drained = !got && !(follows && feed->is_file);
    return got;
}

int ht_feed_pipe(const struct ht_feed *feed) {
    return feed->is_file || feed->is_drained || held(feed) >= MOST_HOARDED ? -1 : feed->fd;
}

void ht_feed_hoard(struct ht_feed *feed) {
    if (read_some(feed) < 0)
        feed->is_drained = true;
}

// Goes on in the file that has the name now, if that is another.
static bool reopen(struct ht_feed *feed) {
    struct stat ours, named;
    if (!(feed->options & HT_FEED_FOLLOWS) || !feed->is_file || !feed->path)
        return false;
    ht_auto_close int fd = open(feed->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &named) || fstat(feed->fd, &ours) || !S_ISREG(named.st_mode) ||
        ht_is_same_file(&named, &ours))
        return false;
    close(feed->fd);
    take_descriptor(feed, ht_take_fd(&fd));
    return true;
}

static bool may_grow(struct ht_feed *feed) {
    if (ht_capture_is_locked(feed->fd)) {
        feed->was_locked = true;
        return true;
    }
    struct stat status;
    if (feed->was_locked || fstat(feed->fd, &status))
        return false;
    // The file's own time may come from another machine's clock, so it only counts as a head start.
    int64_t now_ns = ht_now_ns();
    if (!feed->grown_ns)
        feed->grown_ns = now_ns - (status.st_mtime < time(NULL) - IDLE_TIMEOUT_NS / HT_SECOND ? IDLE_TIMEOUT_NS : 0);
    return now_ns - feed->grown_ns < (feed->has_started ? IDLE_TIMEOUT_NS : HEADER_TIMEOUT_NS);
}

// Reads until `length` bytes are held, and then returns HT_FEED_CHUNK.
static enum ht_feed_outcome gather(struct ht_feed *feed, size_t length, struct ht_error *error) {
    for (bool is_abandoned = false; held(feed) < length;) {
        ssize_t got = read_some(feed);
        if (got < 0) {
            int cause = errno;
            ht_fail(error, "%s", strerror(cause));
            error->os_errno = cause;
            return HT_FEED_FAILED;
        }
        if (got)
            feed->grown_ns = feed->grown_ns ? ht_now_ns() : 0;
        else if (feed->is_drained || is_abandoned)
            return HT_FEED_END;
        else if (!feed->is_file || may_grow(feed))
            return HT_FEED_NOT_YET;
        else
            is_abandoned = true; // The writer's last bytes may have come since the read.
    }
    return HT_FEED_CHUNK;
}

static bool check_header(const uint8_t *bytes, size_t length, struct ht_error *error) {
    struct ht_file_header header = {.version = HT_CAPTURE_VERSION};
    if (!length)
        return ht_fail(error, "it is empty");
    memcpy(&header, bytes, ht_min(length, sizeof header));
    if (memcmp(header.magic, HT_CAPTURE_MAGIC, ht_min(length, sizeof header.magic)) != 0)
        return ht_fail(error, "it is not a heaptide capture");
    if (!header.version || header.version > HT_CAPTURE_VERSION)
        return ht_fail(error, "it has format version %u, and this heaptide reads up to version %u", header.version,
                       HT_CAPTURE_VERSION);
    return true;
}

static enum ht_feed_outcome next_header(struct ht_feed *feed, struct ht_error *error) {
    enum ht_feed_outcome outcome = gather(feed, sizeof(struct ht_file_header), error);
    if (outcome == HT_FEED_FAILED || (!held(feed) && (outcome == HT_FEED_NOT_YET || feed->has_started)))
        return outcome;
    if (!check_header(held(feed) ? feed->bytes.items + feed->used : NULL, held(feed), error)) {
        feed->is_damaged = feed->has_started;
        return feed->has_started ? HT_FEED_END : HT_FEED_FAILED;
    }
    if (outcome != HT_FEED_CHUNK)
        return outcome;
    consume(feed, sizeof(struct ht_file_header));
    feed->has_started = feed->is_in_chunks = true;
    return HT_FEED_START;
}

static bool skip_events(struct ht_feed *feed, size_t length) {
    if (feed->header.type != HT_CHUNK_EVENTS || !(feed->options & HT_FEED_SKIPS_EVENTS) || !feed->is_file)
        return false;
    size_t beyond = length - ht_min(length, held(feed));
    if (beyond && lseek(feed->fd, (off_t)beyond, SEEK_CUR) < 0)
        return false;
    consume(feed, length - beyond);
    feed->offset += beyond;
    return true;
}

static enum ht_feed_outcome next_chunk(struct ht_feed *feed, struct ht_error *error) {
    size_t length;
    do {
        enum ht_feed_outcome outcome = gather(feed, sizeof feed->header, error);
        if (outcome != HT_FEED_CHUNK)
            return outcome;
        memcpy(&feed->header, feed->bytes.items + feed->used, sizeof feed->header);
        length = sizeof feed->header + feed->header.stored_bytes;
    } while (skip_events(feed, length));
    enum ht_feed_outcome outcome = gather(feed, length, error);
    if (outcome != HT_FEED_CHUNK)
        return outcome;
    feed->payload = feed->bytes.items + feed->used + sizeof feed->header;
    feed->is_damaged = ht_chunk_checksum(&feed->header, feed->payload) != feed->header.checksum;
    if (feed->is_damaged)
        return HT_FEED_END;
    consume(feed, length);
    return HT_FEED_CHUNK;
}

enum ht_feed_outcome ht_feed_next(struct ht_feed *feed, struct ht_error *error) {
    for (;;) {
        enum ht_feed_outcome outcome = feed->is_in_chunks ? next_chunk(feed, error) : next_header(feed, error);
        if (outcome == HT_FEED_CHUNK && feed->header.type == HT_CHUNK_REPLACED) {
            feed->is_in_chunks = false;
            reopen(feed);
        } else if (outcome == HT_FEED_END && reopen(feed)) {
            // A writer whose disk had filled may not have been able to say that it replaced the file.
            feed->is_damaged = false;
        } else {
            return outcome;
        }
    }
}

bool ht_feed_is_cut(const struct ht_feed *feed) {
    return feed->is_in_chunks && held(feed);
}

bool ht_feed_ends_in_commit(const struct ht_feed *feed) {
    struct ht_chunk_header commit = ht_chunk_mark(HT_CHUNK_COMMIT);
    return ht_feed_is_cut(feed) && held(feed) < sizeof commit &&
           memcmp(feed->bytes.items + feed->used, &commit, held(feed)) == 0;
}
