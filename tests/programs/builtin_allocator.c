// Has an allocator of its own, which reserves 1 GiB with no access and opens it 1 MiB at a time.
// With AS_MALLOC defined, it is also the malloc of the whole process.
#include "program.h"

static char *base;
static size_t used, opened;

STEP void pool_start(void) {
    base = mmap(NULL, 1024 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(base != MAP_FAILED);
}

STEP void *pool_take(size_t size) {
    char *block = base + used;
    for (used += size; opened < used; opened += MIB)
        CHECK(mprotect(base + opened, MIB, PROT_READ | PROT_WRITE) == 0);
    return block;
}

#ifdef AS_MALLOC
void *malloc(size_t size) {
    return pool_take((size + 15) / 16 * 16);
}

void free(void *block) {
    (void)block;
}

#define pool_take(size) keep(malloc(size))
#endif

STEP void load_rows(void) {
    for (size_t done = 0; done < 48 * MIB; done += 4096)
        memset(pool_take(4096), 1, 4096);
}

STEP void build_index(void) {
    for (size_t done = 0; done < 16 * MIB; done += 256)
        memset(pool_take(256), 2, 256);
}

int main(void) {
    pool_start();
    load_rows();
    build_index();
    printf("in use: %zu MiB\n", used / MIB);
    return 0;
}
