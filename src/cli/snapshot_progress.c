#include "cli/snapshot_progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

void ht_show_snapshot_progress(size_t clones, uint64_t objects, int64_t waited_ns) {
    static int64_t shown_ns; // 0 while nothing is shown.
    if (!clones && shown_ns)
        (void)fputs("\r\033[K", stderr);
    shown_ns = clones ? shown_ns : 0;
    // A job in the background must not write over the shell's prompt.
    if (!clones || waited_ns < 500 * HT_MILLISECOND || waited_ns < shown_ns + 100 * HT_MILLISECOND ||
        tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    shown_ns = waited_ns;
    (void)fprintf(stderr, "\rheaptide: finding who holds the memory: %" PRIu64 " objects, %.1f s", objects,
                  ht_seconds(waited_ns));
    if (clones > 1)
        (void)fprintf(stderr, " (%zu left)", clones);
    (void)fputs("\033[K", stderr);
}
