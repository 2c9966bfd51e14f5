// A status page for a server: how much is live, and who holds the most.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <heaptide.h>

enum { SESSIONS = 100, BUFFER_BYTES = 512 * 1024 };

static void *buffers[SESSIONS];

static void open_sessions(void) {
    for (int i = 0; i < SESSIONS; i++)
        buffers[i] = malloc(BUFFER_BYTES);
}

static void print_status(void) {
    struct heaptide_stats stats = {.struct_size = sizeof stats};
    heaptide_stats(&stats, NULL);
    printf("%" PRIu64 " bytes in %" PRIu64 " blocks\n", stats.live_bytes, stats.live_count);

    struct heaptide_stack top[3];
    size_t count = heaptide_top_stacks(top, 3, sizeof *top);
    for (size_t i = 0; i < count; i++) {
        char frames[4096];
        heaptide_format_stack(top[i].id, frames, sizeof frames);
        printf("\n%" PRIu64 " bytes from\n%s", top[i].bytes, frames);
    }
}

int main(void) {
    struct heaptide_error error;
    if (heaptide_start(NULL, &error) != HEAPTIDE_OK)
        fprintf(stderr, "%s\n", error.message); // Under `heaptide run`, recording is on already.
    open_sessions();
    print_status();
    for (int i = 0; i < SESSIONS; i++)
        free(buffers[i]);
    return 0;
}
