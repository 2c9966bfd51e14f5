// Each channel maps a buffer of shared memory, and closing the channel forgets to unmap it.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 20, CHANNELS = 200 };
static void *volatile config;

__attribute__((noinline)) static void load_config(void) {
    config = malloc(4 * (size_t)SIZE);
    if (config)
        memset(config, 1, 4 * (size_t)SIZE);
}

__attribute__((noinline)) static int open_channel(void) {
    int fd = memfd_create("channel", 0);
    if (fd < 0 || ftruncate(fd, SIZE))
        exit(1);
    memset(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 1, SIZE);
    return fd;
}

int main(void) {
    load_config();
    for (int i = 0; i < CHANNELS; i++) {
        close(open_channel());
        usleep(15000);
    }
}
