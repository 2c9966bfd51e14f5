// An HTTP server with a thread for each connection and a bounded cache. It listens on the socket whose descriptor is
// its argument. LEAK names the leak to plant, if any.
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PAGE_BYTES = 48000, MOST_PAGES = 2000, SEGMENT_BYTES = 128 << 10, SCRATCH_BYTES = 96 << 10 };

static const char *leak;
static void *pages[MOST_PAGES], *volatile newest;
static size_t page_count = 25, next_page;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool leaks(const char *kind) {
    return leak && strcmp(leak, kind) == 0;
}

static void *filled(size_t size) {
    void *block = malloc(size);
    if (!block)
        abort();
    return newest = memset(block, 1, size);
}

static void cache_page(void) {
    pthread_mutex_lock(&lock);
    void **page = &pages[next_page++ % page_count];
    free(*page);
    *page = filled(PAGE_BYTES);
    pthread_mutex_unlock(&lock);
}

static void parse_headers(void) {
    for (int i = 0; i < 100; i++) {
        void *header = filled(200); // Planted: headers
        if (!leaks("headers"))
            free(header);
    }
}

static void share_with_client(void) {
    void *segment = mmap(NULL, SEGMENT_BYTES, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); // Planted: segments
    if (segment == MAP_FAILED)
        abort();
    memset(segment, 1, SEGMENT_BYTES);
    if (!leaks("segments"))
        munmap(segment, SEGMENT_BYTES);
}

static void *serve(void *argument) {
    static const char answer[] = "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok";
    int client = (int)(intptr_t)argument;
    char scratch[SCRATCH_BYTES] = {0};
    if (read(client, scratch, sizeof scratch) > 0) {
        parse_headers();
        cache_page();
        share_with_client();
        send(client, answer, sizeof answer - 1, MSG_NOSIGNAL);
    }
    close(client);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    leak = getenv("LEAK");
    const char *entries = getenv("CACHE_ENTRIES");
    page_count = entries ? strtoul(entries, NULL, 10) % MOST_PAGES : page_count;
    for (int listener = (int)strtol(argv[1], NULL, 10), client; (client = accept(listener, NULL, NULL)) >= 0;) {
        pthread_t thread;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        if (pthread_create(&thread, NULL, serve, (void *)(intptr_t)client)) // Planted: threads
            abort();
        if (!leaks("threads"))
            pthread_join(thread, NULL);
    }
}
