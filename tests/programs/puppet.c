// Does what standard input says, a line at a time, and allocates nothing else: "SITE ACTION [NUMBER...]".
// SITE is the function that acts: first, second, third, or worker, which runs on another thread while this one waits.
// Blocks are named by slot. Mappings are given in pages of a region where the kernel puts nothing unasked.
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>

#include "program.h"

#define REGION ((char *)0x200000000000)
#define WRITABLE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static struct {
    char site[16], action[16];
    size_t a, b, c;
} order;

static void *slots[4096];

static bool is(const char *action) {
    return strcmp(order.action, action) == 0;
}

static bool act_on_block(void) {
    void **slot = &slots[order.a % COUNT(slots)];
    size_t size = order.b;
    if (is("malloc"))
        *slot = malloc(size);
    else if (is("hold"))
        *slot = hold(size);
    else if (is("calloc"))
        *slot = calloc(1, size);
    else if (is("memalign"))
        *slot = memalign(64, size);
    else if (is("realloc"))
        *slot = realloc(*slot, size);
    else if (is("free")) {
        free(*slot);
        *slot = NULL;
    } else if (is("churn"))
        churn(order.a, size);
    else
        return false;
    return true;
}

static void map(int protection, int flags, int fd) {
    CHECK(mmap(REGION + order.a * PAGE, order.b * PAGE, protection, flags | MAP_FIXED, fd, 0) != MAP_FAILED);
}

static bool act_on_pages(void) {
    char *start = REGION + order.a * PAGE;
    size_t size = order.b * PAGE;
    if (is("map"))
        map(WRITABLE, PRIVATE, -1);
    else if (is("map_shared"))
        map(WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1);
    else if (is("map_file"))
        map(WRITABLE, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY));
    else if (is("map_readable"))
        map(PROT_READ, PRIVATE, -1);
    else if (is("reserve"))
        map(PROT_NONE, PRIVATE, -1);
    else if (is("open"))
        CHECK(mprotect(start, size, WRITABLE) == 0);
    else if (is("close"))
        CHECK(mprotect(start, size, PROT_NONE) == 0);
    else if (is("unmap"))
        CHECK(munmap(start, size) == 0);
    else if (is("resize"))
        CHECK(mremap(start, size, order.c * PAGE, 0) == start);
    else if (is("move"))
        CHECK(mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, REGION + order.c * PAGE) != MAP_FAILED);
    else if (is("misalign"))
        CHECK(munmap(start + 1, size) && mprotect(start + 1, size, PROT_NONE) &&
              mremap(start + 1, size, PAGE, 0) == MAP_FAILED &&
              mmap(start + 1, size, WRITABLE, PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EINVAL);
    else
        return false;
    return true;
}

static bool act_on_process(void) {
    int number = (int)order.a;
    if (is("tell_pid"))
        printf("%d\n", getpid());
    else if (is("exit"))
        exit(number);
    else if (is("_exit"))
        _exit(number);
    else if (is("quick_exit"))
        quick_exit(number);
    else if (is("exit_group"))
        syscall(SYS_exit_group, number);
    else if (is("abort"))
        abort();
    else if (is("crash"))
        *(int *)keep(NULL) = 0;
    else if (is("raise"))
        raise(number);
    else
        return false;
    return true;
}

HELPER void act(void) {
    CHECK(act_on_block() || act_on_pages() || act_on_process());
}

STEP void first(void) {
    act();
}

STEP void second(void) {
    act();
}

STEP void third(void) {
    act();
}

static sem_t ordered, obeyed;

STEP void *worker(void *unused) {
    while (sem_wait(&ordered) == 0) {
        act();
        sem_post(&obeyed);
    }
    return unused;
}

static void ask_worker(void) {
    static pthread_t thread;
    if (!thread) {
        sem_init(&ordered, 0, 0);
        sem_init(&obeyed, 0, 0);
        thread = start_thread(worker, NULL);
    }
    sem_post(&ordered);
    sem_wait(&obeyed);
}

int main(void) {
    static const struct scenario sites[] = {SCENARIO(first), SCENARIO(second), SCENARIO(third), {"worker", ask_worker}};
    static char input[BUFSIZ], line[128];
    setvbuf(stdin, input, _IOFBF, sizeof input);
    setvbuf(stdout, NULL, _IONBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        memset(&order, 0, sizeof order);
        CHECK(sscanf(line, "%15s %15s %zu %zu %zu", order.site, order.action, &order.a, &order.b, &order.c) >= 2);
        for (size_t i = 0; i < COUNT(sites); i++)
            if (strcmp(order.site, sites[i].name) == 0)
                sites[i].run();
    }
    return 0;
}
