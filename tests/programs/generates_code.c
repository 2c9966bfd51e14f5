/* Generates a function that keeps no frame pointer and calls back, and registers unwind tables for it while other
 * threads do so too. With "early" or "late" it writes a perf map, before or long after the calls; with "stale" it
 * leaves one as an earlier process might have. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

void __register_frame(void *table);   // NOLINT(bugprone-reserved-identifier)
void __deregister_frame(void *table); // NOLINT(bugprone-reserved-identifier)

typedef void generated(size_t size, void callback(size_t));

struct __attribute__((packed, aligned(8))) table {
    uint32_t common_length, zero;
    uint8_t common[16];
    uint32_t length, back;
    uint64_t start, size;
    uint8_t rules[8];
    uint32_t end;
};

enum { CODE_BYTES = 11 };

// The function takes `room` bytes of stack, and calls its second argument.
static void generate(uint8_t *code, uint8_t room, struct table *table) {
    memcpy(code, (uint8_t[]){0x48, 0x83, 0xec, room, 0xff, 0xd6, 0x48, 0x83, 0xc4, room, 0xc3}, CODE_BYTES);
    *table = (struct table){20,
                            0,
                            {1, 'z', 'R', 0, 1, 0x78, 16, 1, 0, 0x0c, 7, 8, 0x90, 1},
                            28,
                            28,
                            (uintptr_t)code,
                            CODE_BYTES,
                            {0, 0x44, 0x0e, (uint8_t)(room + 8), 0x46, 0x0e, 8}};
    __register_frame(table);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) {
    (void)context;
    ++*(int *)count;
    return _URC_NO_REASON;
}

static void *recompile(void *code) {
    for (int i = 0, count = 0; i < 5000; i++) {
        struct table *table = malloc(sizeof *table);
        generate(code, 8, table);
        _Unwind_Backtrace(count_frame, &count);
        __deregister_frame(table);
        free(table);
    }
    return NULL;
}

static void *volatile kept;

__attribute__((noinline)) static void fetch(size_t size) {
    int count = 0;
    _Unwind_Backtrace(count_frame, &count);
    printf("%d\n", count);
    kept = malloc(size);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        continue;
}

__attribute__((noinline)) static void run_export(generated *query) {
    query(24 << 20, fetch);
    kept = NULL;
}

__attribute__((noinline)) static void run_lookup(generated *query) {
    query(8 << 20, fetch);
    kept = NULL;
}

static void write_map(const uint8_t *code, time_t age) {
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0)
        abort();
    dprintf(fd, "%lx %x freed_query\nnot a line\n%p %x compiled_query\n", (uintptr_t)code, 4096, code, CODE_BYTES);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {time(NULL) - age}});
    close(fd);
}

int main(int count, char **words) {
    const char *map = count > 1 ? words[1] : "";
    // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): as many compilers do.
    uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(map, "early") || !strcmp(map, "stale"))
        write_map(code, *map == 's' ? 3600 : 0);
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, recompile, code + 1024 * (i + 1));
    struct table table;
    generate(code, 8, &table);
    run_export((generated *)code);
    __deregister_frame(&table);
    generate(code, 40, &table);
    run_lookup((generated *)code);
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    if (!strcmp(map, "late")) {
        usleep(200000);
        write_map(code, 0);
    }
}
