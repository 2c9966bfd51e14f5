// Shared memory and huge pages, in regions that are made up, since few machines have huge pages reserved.
#include "puppet_ledger.h"
#include "recorder/resident/shared.h"
#include "unit.h"

enum { IMAGES = 2 };

static struct stage stage;
static struct puppet puppet;
static struct ht_interner *interner;
static struct ht_beside_scan scans[IMAGES];
static ht_beside_amounts amounts[IMAGES];

static int set_up(__attribute__((unused)) void **state) {
    stage_init(&stage, memfd_create("capture", 0), NULL, HT_MIB);
    puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    interner = stage.recorder.readers.items[0]->rows.stacks.interner;
    return 0;
}

static int tear_down(__attribute__((unused)) void **state) {
    for (size_t i = 0; i < IMAGES; i++) {
        ht_beside_scan_deinit(&scans[i]);
        ht_vector_free(&amounts[i]);
        scans[i] = (struct ht_beside_scan){0};
        amounts[i] = (ht_beside_amounts){0};
    }
    puppet_end(&puppet);
    stage_deinit(&stage);
    return 0;
}

static void map(size_t image, struct ht_region region, bool is_heap) {
    struct ht_regions regions = {.pagemap = -1, .pages_left = UINT32_MAX};
    ht_vector_push(&regions.all, region);
    ht_shared_find(&regions, (struct ht_owned_range){region.start, region.end}, is_heap, &scans[image]);
    ht_vector_free(&regions.all);
}

static void divide(void) {
    ht_shared_divide((const struct ht_beside_scan *[]){&scans[0], &scans[1]}, IMAGES, interner, amounts);
}

static void assert_has_only(size_t image, const char *marker, int64_t bytes) {
    assert_int_equal(amounts[image].count, 1);
    assert_int_equal(amounts[image].items->node, ht_interner_marker_under(interner, 0, marker));
    assert_int_equal(amounts[image].items->tally.bytes, bytes);
}

TEST(huge_pages_count_once_though_the_kernel_does_not_call_them_resident) {
    struct ht_region region = {HT_GIB, HT_GIB + 8 * HT_MIB, HT_REGION_FILE, .huge_bytes = 8 * HT_MIB, .file = 1};
    map(0, region, true);
    map(1, region, false);
    divide();
    assert_has_only(0, HT_HUGE_PAGES_MARKER, 8 * HT_MIB);
    assert_int_equal(amounts[1].count, 0);
}

TEST(a_younger_image_has_the_part_of_a_file_that_the_older_does_not_map) {
    struct ht_region region = {HT_GIB, HT_GIB + 8 * HT_MIB, HT_REGION_SHARED, .resident_bytes = 8 * HT_MIB, .file = 1};
    map(1, region, false);
    region.file_offset = 6 * HT_MIB;
    region.resident_bytes = 0;
    map(0, region, false);
    divide();
    assert_has_only(0, HT_SHARED_MARKER, 2 * HT_MIB);
    assert_has_only(1, HT_SHARED_MARKER, 6 * HT_MIB);
}

#define STAGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED(huge_pages_count_once_though_the_kernel_does_not_call_them_resident),
        STAGED(a_younger_image_has_the_part_of_a_file_that_the_older_does_not_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
