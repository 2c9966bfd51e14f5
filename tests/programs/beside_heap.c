// Makes resident memory that is no heap, in the ways that its arguments name, and then waits for the end of its input.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAY __attribute__((noinline)) static void
#define SIZE ((size_t)16 << 20)

enum { WORKERS = 3, THREADS = 32, SMALL = 200 };

static char *volatile kept, *volatile unused;
static char *small[SIZE / SMALL];
static int shared_fd;

static void wait_for_input_to_end(void) {
    while (read(0, &(char){0}, 1) > 0)
        continue;
}

static char *map_file(int fd, size_t size) {
    char *address =
        ftruncate(fd, (off_t)size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address == MAP_FAILED)
        abort();
    return address;
}

WAY memfds(void) {
    for (int i = 0; i < 16; i++)
        kept = memset(map_file(memfd_create("buffer", 0), SIZE / 16), 1, SIZE / 16);
}

WAY named_quarter(void) {
    char name[32];
    (void)snprintf(name, sizeof name, "/beside-heap-%d", getpid());
    kept = memset(map_file(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600), SIZE), 1, SIZE / 4);
    shm_unlink(name);
}

WAY system_v(void) {
    int id = shmget(IPC_PRIVATE, SIZE, 0600);
    kept = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    memset(kept, 1, SIZE);
}

WAY half_unmapped(void) {
    kept = memset(map_file(memfd_create("buffer", 0), SIZE), 1, SIZE);
    munmap(kept + SIZE / 4, SIZE / 2);
}

WAY mapped_twice(void) {
    int fd = memfd_create("ring", 0);
    for (int i = 0; i < 2; i++)
        kept = memset(map_file(fd, SIZE), 1, SIZE);
}

WAY plain_file(void) {
    kept = memset(map_file(open("file", O_RDWR | O_CREAT, 0600), SIZE), 1, SIZE);
}

static void *go_deep(void *barrier) {
    char frame[SIZE / THREADS];
    kept = memset(frame, 1, sizeof frame);
    pthread_barrier_wait(barrier);
    pause();
    kept = NULL;
    return NULL;
}

WAY deep_threads(void) {
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&(pthread_t){0}, NULL, go_deep, &barrier);
    pthread_barrier_wait(&barrier);
}

static void *end_at_once(void *unused_argument) {
    return unused_argument;
}

WAY never_joined(void) {
    for (int i = 0; i < 256; i++)
        pthread_create(&(pthread_t){0}, NULL, end_at_once, NULL);
}

WAY for_workers(void) {
    shared_fd = memfd_create("table", 0);
    kept = map_file(shared_fd, 4 * SIZE);
}

WAY anonymous_for_workers(void) {
    kept = mmap(NULL, 4 * SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(kept, 1, SIZE / 4);
}

WAY load_large(void) {
    kept = memset(malloc(SIZE), 1, SIZE);
}

WAY load_small(void) {
    for (size_t i = 0; i < SIZE / SMALL; i++)
        small[i] = memset(malloc(SMALL), 1, SMALL);
}

WAY load_unused(void) {
    unused = memset(malloc(SIZE), 1, SIZE);
}

// The workers' parts overlap, and together are SIZE.
static void fill_part(char *table, int worker) {
    memset(table + (size_t)worker * SIZE / 4, 1, SIZE / 2);
}

static void fill_inherited(int worker) {
    fill_part(kept, worker);
}

static void fill_own_mapping(int worker) {
    munmap(kept, 4 * SIZE);
    fill_part(map_file(shared_fd, 4 * SIZE), worker);
}

static void write_to_loaded(int worker) {
    memset(kept, worker, SIZE / 2);
    for (size_t i = 0; i < SIZE / SMALL; i++)
        small[i][0] = 2;
}

static void replace_loaded(int worker) {
    free(kept);
    kept = memset(malloc(SIZE), worker, SIZE);
}

static void start_workers(void work(int)) {
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork())
            continue;
        work(worker);
        wait_for_input_to_end();
        _exit(0);
    }
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
#define TRY(way) (strcmp(words[i], #way) == 0 ? way() : (void)0)
#define TRY_IN_WORKERS(work) (strcmp(words[i], #work) == 0 ? start_workers(work) : (void)0)
        TRY(memfds), TRY(named_quarter), TRY(system_v), TRY(half_unmapped), TRY(mapped_twice), TRY(plain_file);
        TRY(deep_threads), TRY(never_joined), TRY(for_workers), TRY(anonymous_for_workers);
        TRY(load_large), TRY(load_small), TRY(load_unused);
        TRY_IN_WORKERS(fill_inherited), TRY_IN_WORKERS(fill_own_mapping);
        TRY_IN_WORKERS(write_to_loaded), TRY_IN_WORKERS(replace_loaded);
    }
    wait_for_input_to_end();
    while (wait(NULL) > 0)
        continue;
}
