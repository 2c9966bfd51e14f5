// Embeds Python over an allocator that never calls malloc. The arguments are the Python library, a scenario, and code.
#include <dlfcn.h>
#include <sys/syscall.h>

#include "program.h"

enum { RAW, MEM, OBJECT };

// PyMemAllocatorEx.
struct allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};

// No address is used twice, so a free that is missed stays missed.
static char *start, *next;

static void *take(__attribute__((unused)) void *context, size_t size) {
    size_t *header = (size_t *)next;
    next += 16 + (size + 15) / 16 * 16;
    *header = size;
    return header + 2;
}

static void *take_zeroed(void *context, size_t count, size_t size) {
    return take(context, count * size);
}

static bool is_own(const char *block) {
    return block >= start && block <= next;
}

static void *resize(void *context, void *block, size_t size) {
    if (block && !is_own(block))
        return realloc(block, size);
    size_t old_size = block ? ((size_t *)block)[-2] : 0;
    void *result = take(context, size);
    return block ? memcpy(result, block, old_size < size ? old_size : size) : result;
}

static void give_back(__attribute__((unused)) void *context, void *block) {
    if (!is_own(block))
        free(block);
}

#define PYTHON(type, name) ((type)dlsym(RTLD_DEFAULT, name))

static void replace(int domain) {
    typedef void (*setter)(int, struct allocator *);
    PYTHON(setter, "PyMem_SetAllocator")(domain, &(struct allocator){NULL, take, take_zeroed, resize, give_back});
}

int main(__attribute__((unused)) int argc, char **argv) {
    start = next = (char *)syscall(SYS_mmap, NULL, 1024 * MIB, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED && dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL));
    bool is_late = strcmp(argv[2], "raw_when_running") == 0;
    if (!is_late)
        replace(RAW);
    if (strcmp(argv[2], "every_domain") == 0) {
        replace(MEM);
        replace(OBJECT);
    }
    PYTHON(void (*)(void), "Py_Initialize")();
    if (is_late)
        replace(RAW);
    CHECK(PYTHON(int (*)(const char *, void *), "PyRun_SimpleStringFlags")(argv[3], NULL) == 0);
    return PYTHON(int (*)(void), "Py_FinalizeEx")();
}
