// Custom allocators: pools that note their blocks, and layers that wrap their requests.
#include "api_calls.h"

STEP void carve(const char *address, size_t size) {
    api.note_alloc(address, size);
    keep(NULL);
}

STEP void pool_blocks_may_lie_at_any_alignment(void) {
    START();
    char *host = hold(30000);
    for (size_t i = 0; i < 10000; i++)
        carve(host + 3 * i, 3);
    HOLDS(stats(), pool, 30000, 10000);
    HOLDS(stats(), live, 60000, 10001);
    for (size_t i = 0; i < 10000; i += 2)
        api.note_free(host + 3 * i);
    HOLDS(stats(), pool, 15000, 5000);
    CHECK(look_up(host + 3).size == 3 && !is_recorded(host + 4) && !is_recorded(host + 6));
}

static void check_pool_at_its_hosts_address(enum heaptide_level level) {
    START(.level = level);
    char *host = hold(2 * MIB), *address = keep(host);
    carve(host, MIB);
    HOLDS(stats(), live, 3 * MIB, 2);
    struct heaptide_block block = look_up(host);
    CHECK(block.domain == HEAPTIDE_DOMAIN_POOL && block.size == MIB && stack_mentions(block.stack, "carve"));
    api.note_free(host);
    api.note_free(host);
    CHECK(look_up(host).domain == HEAPTIDE_DOMAIN_MALLOC);
    HOLDS(stats(), live, 2 * MIB, 1);
    carve(host, MIB);
    free(host);
    HOLDS(stats(), live, MIB, 1);
    api.note_free(address);
    HOLDS(stats(), live, 0, 0);
    STOP();
}

STEP void a_pool_block_is_counted_apart_from_its_host_at_the_same_address(void) {
    check_pool_at_its_hosts_address(HEAPTIDE_LEVEL_SAMPLE);
    check_pool_at_its_hosts_address(HEAPTIDE_LEVEL_COUNT);
    check_pool_at_its_hosts_address(HEAPTIDE_LEVEL_EXACT);
}

STEP void noting_twice_frees_the_first_and_an_unknown_address_is_ignored(void) {
    static char pool[64];
    START();
    carve(pool + 1, 10);
    carve(pool + 1, 20);
    api.note_free(pool);
    api.note_free(NULL);
    HOLDS(stats(), pool, 20, 1);
    HOLDS(stats(), peak, 20, 1);
    HOLDS(stats(), total, 30, 2);
    STOP();
    START();
    api.note_free(pool + 1);
    HOLDS(stats(), live, 0, 0);
}

static void *from_malloc(void *size) {
    return keep(malloc((size_t)size));
}

static void *from_a_mapping(void *size) {
    return (char *)map_anonymous((size_t)size) + 1;
}

static void *grow_to_a_mib(void *block) {
    return keep(realloc(block, MIB));
}

static void *refuse(__attribute__((unused)) void *context) {
    errno = ENOMEM;
    return NULL;
}

STEP void what_a_wrapped_call_allocates_or_maps_is_not_counted_again(void) {
    START();
    void *block = api.wrap_alloc(from_malloc, (void *)200, 100);
    void *mapped = api.wrap_alloc(from_a_mapping, (void *)MIB, 7);
    HOLDS(stats(), live, 107, 2);
    block = api.wrap_realloc(grow_to_a_mib, block, block, MIB - 8);
    HOLDS(stats(), live, MIB - 1, 2);
    CHECK(stack_mentions(look_up(block).stack, __func__));
    api.wrap_free(block);
    free(block);
    api.wrap_free(mapped);
    HOLDS(stats(), live, 0, 0);
    HOLDS(stats(), total, MIB + 99, 3);
}

STEP void a_wrapped_call_that_fails_changes_nothing_and_keeps_its_errno(void) {
    START();
    void *block = api.wrap_alloc(from_malloc, (void *)100, 100);
    CHECK(!api.wrap_alloc(refuse, NULL, MIB) && errno == ENOMEM);
    CHECK(!api.wrap_realloc(refuse, NULL, block, MIB) && errno == ENOMEM);
    HOLDS(stats(), live, 100, 1);
    HOLDS(stats(), total, 100, 1);
}

STEP void a_wrapped_call_is_made_while_recording_is_off(void) {
    char *block = api.wrap_alloc(from_malloc, (void *)100, 100);
    *block = 7;
    block = api.wrap_realloc(grow_to_a_mib, block, block, MIB);
    EQUAL(*block, 7);
    api.wrap_free(block);
    HOLDS(stats(), total, 0, 0);
}

MAIN(SCENARIO(pool_blocks_may_lie_at_any_alignment),
     SCENARIO(a_pool_block_is_counted_apart_from_its_host_at_the_same_address),
     SCENARIO(noting_twice_frees_the_first_and_an_unknown_address_is_ignored),
     SCENARIO(what_a_wrapped_call_allocates_or_maps_is_not_counted_again),
     SCENARIO(a_wrapped_call_that_fails_changes_nothing_and_keeps_its_errno),
     SCENARIO(a_wrapped_call_is_made_while_recording_is_off))
