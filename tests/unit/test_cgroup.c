#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "recorder/resident/cgroup.h"
#include "unit.h"

// Makes the folders too.
static void put(const char *name, const char *text) {
    ht_auto_free char *path = ht_copy_text(name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

static void expect(const char *membership, const char *mount, int64_t limit_bytes, int64_t oom_kills) {
    put("membership", membership);
    struct ht_cgroup_memory memory = ht_cgroup_memory("membership", mount);
    assert_int_equal(memory.limit_bytes, limit_bytes);
    assert_int_equal(memory.oom_kills, oom_kills);
}

TEST(version_2_gives_the_tightest_limit_above_and_the_nearest_count) {
    put("v2/pod/memory.max", "1048576\n");
    put("v2/pod/memory.events", "low 0\noom 9\noom_kill 8\n");
    put("v2/pod/job/memory.max", "max\n");
    put("v2/pod/job/memory.events", "low 0\noom 3\noom_kill 2\noom_group_kill 0\n");
    expect("0::/pod/job\n", "v2", 1048576, 2);
}

TEST(version_1_in_a_container_is_found_at_the_root) {
    put("v1/memory/memory.limit_in_bytes", "4096\n");
    put("v1/memory/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 5\n");
    expect("5:cpu:/other\n4:memory:/docker/abc\n0::/\n", "v1", 4096, 5);
}

TEST(no_limit_and_no_cgroup_are_said_to_be_so) {
    put("free/memory/memory.limit_in_bytes", "9223372036854771712\n");
    expect("4:memory:/\n", "free", 0, -1);
    expect("", "missing", 0, -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_gives_the_tightest_limit_above_and_the_nearest_count),
        cmocka_unit_test(version_1_in_a_container_is_found_at_the_root),
        cmocka_unit_test(no_limit_and_no_cgroup_are_said_to_be_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
