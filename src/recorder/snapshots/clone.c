#include "recorder/snapshots/clone.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"

static bool is_within_bounds(struct ht_snapshot_header *header) {
    int64_t *figures[] = {&header->pause_ns, &header->heap_bytes, &header->heap_blocks, &header->earlier_bytes,
                          &header->resident_bytes};
    for (size_t i = 0; i < HT_COUNT(figures); i++)
        *figures[i] = ht_min(ht_max(*figures[i], 0), (int64_t)1 << 48);
    return header->cause <= HT_CAUSE_ASKED && header->records_offset <= header->records_end &&
           header->records_end <= header->graph_offset;
}

struct ht_clone *ht_clone_create(int connection, int file) {
    struct ht_clone *clone = ht_new(struct ht_clone, 1);
    *clone = (struct ht_clone){.connection = connection, .file = file, .root = -1};
    // Only a memfd has seals, and reading one never waits.
    if (fcntl(file, F_GET_SEALS) >= 0 && pread(file, &clone->header, sizeof clone->header, 0) == sizeof clone->header &&
        is_within_bounds(&clone->header))
        return clone;
    ht_clone_destroy(clone);
    return NULL;
}

void ht_clone_destroy(struct ht_clone *clone) {
    ht_close_at(&clone->connection);
    ht_close_at(&clone->file);
    ht_background_finish(&clone->analysis);
    ht_close_at(&clone->root);
    if (clone->tree)
        ht_holder_tree_destroy(clone->tree);
    ht_ledger_rows_deinit(&clone->rows);
    if (clone->file_bytes)
        munmap(clone->ledger.header, clone->file_bytes);
    free(clone);
}

void ht_clone_fail(struct ht_clone *clone, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(clone->error.message, sizeof clone->error.message, format, arguments);
    va_end(arguments);
    clone->stage = HT_STAGE_FAILED;
    ht_close_at(&clone->connection);
}

static void tell(struct ht_clone *clone, char order, int64_t now_ns) {
    send(clone->connection, &order, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    clone->told_ns = now_ns;
}

void ht_clone_start_walk(struct ht_clone *clone, int64_t now_ns) {
    tell(clone, HT_CLONE_WALK, now_ns);
    clone->stage = HT_STAGE_WALKING;
    clone->walk_began_ns = clone->heard_ns = now_ns;
}

static void *analyse(void *context) {
    struct ht_clone *clone = context;
    uint64_t offset = clone->header.graph_offset;
    clone->tree = ht_holder_tree_create((const char *)clone->ledger.header + offset, clone->file_bytes - offset,
                                        clone->root, &clone->error);
    ht_release(clone->is_analysed, true);
    return NULL;
}

static void start_analysis(struct ht_clone *clone) {
    struct stat status;
    void *file = MAP_FAILED;
    errno = EINVAL;
    if (!fcntl(clone->file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) && !fstat(clone->file, &status) &&
        (uint64_t)status.st_size > clone->header.graph_offset)
        file = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, clone->file, 0);
    if (file == MAP_FAILED) {
        ht_clone_fail(clone, "its graph could not be mapped: %s", strerror(errno));
        return;
    }
    ht_close_at(&clone->connection);
    clone->file_bytes = (size_t)status.st_size;
    clone->ledger = (struct ht_ledger_memory){file, clone->header.records_offset, clone->header.records_end};
    clone->rows.stacks.memory = &clone->ledger;
    clone->stage = HT_STAGE_ANALYSING;
    clone->analysis = ht_background_start(analyse, clone, true);
}

static void take_report(struct ht_clone *clone, struct ht_clone_report report) {
    switch (clone->stage == HT_STAGE_WALKING ? report.state : UINT64_MAX) {
    case HT_CLONE_WALKING:
        clone->objects = report.value;
        break;
    case HT_CLONE_DONE:
        start_analysis(clone);
        break;
    case HT_CLONE_CRASHED:
        clone->has_failed_walk = true;
        ht_clone_fail(clone, "the walk of its heap crashed (%s), as it may on a corrupt object",
                      strsignal((int)(report.value % NSIG)));
        break;
    case HT_CLONE_HUNG:
        clone->has_failed_walk = true;
        ht_clone_fail(clone, "the walk of its heap hung, as it may on a corrupt object or one that takes a lock");
        break;
    case HT_CLONE_FAILED:
        ht_clone_fail(clone, "its graph could not be written: %s", strerror((int)(report.value % 4096)));
        break;
    default:
        ht_clone_fail(clone, "its clone sent a report that makes no sense");
    }
}

void ht_clone_advance(struct ht_clone *clone, int64_t now_ns) {
    enum { MOST_AT_ONCE = 64 };
    for (int reports = 0; reports < MOST_AT_ONCE && clone->stage <= HT_STAGE_WALKING; reports++) {
        struct ht_clone_report report;
        ssize_t length = recv(clone->connection, &report, sizeof report, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            break;
        clone->heard_ns = now_ns;
        if (length == sizeof report)
            take_report(clone, report);
        else
            ht_clone_fail(clone, "its clone was killed, got no more memory, or found the recorder stalled");
    }
    if (clone->stage == HT_STAGE_WAITING && now_ns - clone->told_ns > HT_SECOND / 2)
        tell(clone, HT_CLONE_WAIT, now_ns);
    if (clone->stage == HT_STAGE_WALKING && now_ns - clone->heard_ns > 15 * HT_SECOND)
        ht_clone_fail(clone, "its clone was stopped or frozen");
    if (clone->stage == HT_STAGE_ANALYSING && ht_acquire(clone->is_analysed)) {
        ht_background_finish(&clone->analysis);
        clone->stage = clone->tree ? HT_STAGE_DONE : HT_STAGE_FAILED;
    }
}
