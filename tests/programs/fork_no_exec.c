// Forks 20 workers while another thread allocates. Each closes every descriptor above 2, opens files on the freed
// numbers, frees an inherited block, checks that nothing was written to its files, and leaves by _exit.
#include <stdatomic.h>
#include <sys/stat.h>

#include "program.h"

enum { WORKERS = 20, FILES = 8 };
static atomic_bool stop;

static void *background(void *unused) {
    while (!stop) {
        for (size_t i = 0; i < 200; i++)
            churn(1, 64 + i);
        usleep(50);
    }
    return unused;
}

STEP void *parent_hold(void) {
    return hold(16 * MIB);
}

STEP void worker_hold(void) {
    hold(8 * MIB);
}

static void worker(void *inherited) {
    FILE *files[FILES];
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    for (int i = 0; i < FILES; i++)
        CHECK((files[i] = tmpfile()));
    free(inherited);
    worker_hold();
    churn(5000, 100);
    for (int i = 0; i < FILES; i++) {
        struct stat info;
        CHECK(fstat(fileno(files[i]), &info) == 0 && info.st_size == 0);
    }
    _exit(0);
}

int main(void) {
    void *inherited = parent_hold();
    pthread_t thread = start_thread(background, NULL);
    int good = 0;
    for (int i = 0; i < WORKERS; i++) {
        pid_t child = fork();
        if (child == 0)
            worker(inherited);
        good += exit_status_of(child) == 0;
    }
    stop = true;
    join_thread(thread);
    printf("%d workers ok\n", good);
    return good != WORKERS;
}
