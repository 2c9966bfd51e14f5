// Makes 32 MiB resident, or reserves it, in each of the ways that its arguments name. Then it prints its resident
// bytes.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "program.h"

enum { SIZE = 32 << 20, SMALL = 1000, MEDIUM = 32 << 10, THREADS = 8 };

static void *blocks[SIZE / SMALL];
static pthread_barrier_t barrier;

STEP void touched(void) {
    memset(keep(malloc(SIZE)), 1, SIZE);
}

STEP void quarter(void) {
    char *block = keep(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(block, SIZE, MADV_NOHUGEPAGE);
    memset(block, 1, SIZE / 4);
}

STEP void only_read(void) {
    const volatile char *block = keep(calloc(1, SIZE));
    for (size_t at = 0; at < SIZE; at += 4096)
        CHECK(!block[at]);
}

STEP void untouched_medium(void) {
    for (size_t i = 0; i < SIZE / MEDIUM; i++)
        keep(malloc(MEDIUM));
}

STEP void small(void) {
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = memset(keep(malloc(SMALL)), 1, SMALL);
}

STEP void thin_out(void) {
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 64)
            free(blocks[i]);
}

static void *dig(void *unused) {
    char room[SIZE / THREADS];
    memset(keep(room), 1, sizeof room);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

STEP void stacks(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 * SIZE / THREADS);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&thread, &attributes, dig, NULL));
    pthread_barrier_wait(&barrier);
}

static void map_and_fill(int fd) {
    CHECK(!ftruncate(fd, SIZE));
    memset(keep(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)), 1, SIZE);
}

STEP void shared(void) {
    map_and_fill(memfd_create("shared", 0));
}

STEP void file(void) {
    map_and_fill(open("mapped", O_RDWR | O_CREAT, 0600));
}

STEP void await_input(void) {
    CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0);
}

// The child does what the later arguments say.
STEP void child(void) {
    if (fork())
        exit(wait(NULL) < 0);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*act)(void);
    } ways[] = {{"touched", touched},
                {"quarter", quarter},
                {"only_read", only_read},
                {"small", small},
                {"thin_out", thin_out},
                {"stacks", stacks},
                {"shared", shared},
                {"file", file},
                {"child", child},
                {"untouched_medium", untouched_medium},
                {"await_input", await_input}};
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < COUNT(ways); i++)
            if (strcmp(words[word], ways[i].name) == 0)
                ways[i].act();
    // Reading and printing make pages of libc resident, which the first round would leave out.
    char text[4096] = "", line[32];
    for (int round = 0; round < 2; round++) {
        CHECK(read(open("/proc/self/smaps_rollup", O_RDONLY), text, sizeof text - 1) > 0);
        snprintf(line, sizeof line, "%ld", 1024 * strtol(strstr(text, "Rss:") + strlen("Rss:"), NULL, 10));
    }
    puts(line);
}
