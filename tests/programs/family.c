// Calls every function of the malloc family, in the usual ways and in the odd ones.
#include <dlfcn.h>
#include <malloc.h>

#include "program.h"

// The program must also link where the C library lacks these.
__attribute__((weak)) void free_sized(void *block, size_t size);
__attribute__((weak)) void free_aligned_sized(void *block, size_t alignment, size_t size);

enum { ALIGNMENT = 64, UNTOUCHED = EDOM };

static volatile size_t too_much = SIZE_MAX / 2;

HELPER void *aligned(void *block, size_t alignment) {
    CHECK(block && (uintptr_t)keep(block) % alignment == 0);
    return block;
}

STEP void *by_malloc(void) {
    return keep(malloc(amount));
}

STEP void *by_calloc(void) {
    char *block = keep(calloc(amount / 8, 8));
    CHECK(!block[0] && !block[amount - 1]);
    return block;
}

STEP void *by_realloc(void) {
    return keep(realloc(keep(NULL), amount));
}

STEP void *by_reallocarray(void) {
    return keep(reallocarray(NULL, amount / 8, 8));
}

STEP void *by_aligned_alloc(void) {
    return aligned(aligned_alloc(ALIGNMENT, amount), ALIGNMENT);
}

STEP void *by_posix_memalign(void) {
    void *block = NULL;
    CHECK(posix_memalign(&block, ALIGNMENT, amount) == 0);
    return aligned(block, ALIGNMENT);
}

STEP void *by_memalign(void) {
    return aligned(memalign(ALIGNMENT, amount), ALIGNMENT);
}

STEP void *by_valloc(void) {
    return aligned(valloc(amount), PAGE);
}

STEP void *by_strdup(void) {
    static char text[MIB];
    memset(text, 'x', amount - 1);
    return keep(strdup(text));
}

// Each way allocates `amount` bytes three times. All are live at the peak, and one of each at the end.
static void every_way(void) {
    void *(*const ways[])(void) = {by_malloc,         by_calloc,   by_realloc, by_reallocarray, by_aligned_alloc,
                                   by_posix_memalign, by_memalign, by_valloc,  by_strdup};
    void *blocks[3 * COUNT(ways)];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = ways[i % COUNT(ways)]();
        CHECK(malloc_usable_size(blocks[i]) >= amount);
    }
    for (size_t i = COUNT(ways); i < COUNT(blocks); i++)
        free(blocks[i]);
}

STEP void by_pvalloc(void) {
    free(aligned(pvalloc(amount), PAGE));
}

STEP void *regrow(char *block, size_t size) {
    *block = 'x';
    block = keep(realloc(block, size));
    CHECK(*block == 'x');
    return block;
}

static void grow(void) {
    regrow(by_malloc(), 3 * amount);
}

static void shrink(void) {
    regrow(by_malloc(), amount / 2);
}

STEP void realloc_to_zero(void) {
    keep(realloc(by_malloc(), 0));
}

// Prints errno, which not every allocator sets.
HELPER void refused(void *block) {
    CHECK(!keep(block));
    printf("%d\n", errno);
    errno = UNTOUCHED;
}

STEP void ask_too_much(void *block) {
    refused(malloc(too_much));
    refused(calloc(too_much, 4));
    refused(realloc(keep(block), too_much));
    refused(reallocarray(keep(block), too_much, 4));
    refused(memalign(ALIGNMENT, too_much));
    void *result = &result;
    CHECK(posix_memalign(&result, ALIGNMENT, too_much) == ENOMEM);
    CHECK(posix_memalign(&result, 3, amount) == EINVAL && result == &result);
}

// Fails on two blocks, and then frees one.
static void failures(void) {
    void *freed = by_calloc();
    ask_too_much(by_malloc());
    ask_too_much(freed);
    free(freed);
}

static void empty_blocks(void) {
    for (size_t i = 0; i < amount; i++)
        CHECK(keep(malloc(0)) != keep(calloc(0, 0)));
    free(keep(NULL));
}

static void sized_frees(void) {
    CHECK(free_sized && free_aligned_sized);
    free_sized(by_malloc(), amount);
    free_aligned_sized(by_aligned_alloc(), ALIGNMENT, amount);
}

static void errno_stays(void) {
    uint64_t state = 1;
    errno = UNTOUCHED;
    for (int i = 0; i < 20000; i++) {
        size_t size = 1 + random_below(&state, i % 100 ? KIB : MIB);
        free(keep(realloc(keep(malloc(size)), 2 * size)));
        free(keep(calloc(size, 1)));
        free(keep(memalign(ALIGNMENT, size)));
        if (i % 100 == 0)
            munmap(map_anonymous(size), size);
        CHECK(errno == UNTOUCHED);
    }
}

// Every allocator rounds these up in its own way.
static void usable_sizes(void) {
    for (size_t size = 1; size < MIB; size = 3 * size + 1)
        printf("%zu\n", malloc_usable_size(keep(malloc(size))));
}

// jemalloc's own interface. Of four blocks, the one that was resized to 2 * `amount` stays.
STEP void by_mallocx(void) {
    void *(*mallocx)(size_t, int) = (void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx");
    void *(*rallocx)(void *, size_t, int) = (void *(*)(void *, size_t, int))dlsym(RTLD_DEFAULT, "rallocx");
    void (*dallocx)(void *, int) = (void (*)(void *, int))dlsym(RTLD_DEFAULT, "dallocx");
    void (*sdallocx)(void *, size_t, int) = (void (*)(void *, size_t, int))dlsym(RTLD_DEFAULT, "sdallocx");
    dallocx(mallocx(amount, 0), 0);
    sdallocx(keep(malloc(amount)), amount, 0);
    free(mallocx(amount, 0));
    keep(rallocx(mallocx(amount, 0), 2 * amount, 0));
}

MAIN(SCENARIO(every_way), SCENARIO(by_pvalloc), SCENARIO(grow), SCENARIO(shrink), SCENARIO(realloc_to_zero),
     SCENARIO(failures), SCENARIO(empty_blocks), SCENARIO(sized_frees), SCENARIO(errno_stays), SCENARIO(usable_sizes),
     SCENARIO(by_mallocx))
