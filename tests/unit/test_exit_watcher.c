#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/proc_text.h"
#include "recorder/tree/exit_watcher.h"
#include "unit.h"

static bool has_died(const struct ht_exit_watcher *watch) {
    return ht_exit_watcher_has_died(watch, watch->has_pidfd && poll(&(struct pollfd){watch->fd, POLLIN}, 1, 0) > 0);
}

TEST(a_zombie_is_dead_with_or_without_a_pidfd) {
    int child = fork();
    if (!child)
        _exit(pause());
    char stat[1024];
    ht_proc_read(child, "stat", stat, sizeof stat);
    struct ht_exit_watcher usual, without = {.pid = child, .start_ticks = ht_stat_number(stat, HT_STAT_START_TIME)};
    struct ht_exit_watcher of_an_earlier_owner = {.pid = child, .start_ticks = without.start_ticks - 1};
    bool is_watched = ht_exit_watcher_init(&usual, child, &(struct ht_error){0});
    bool died_early = has_died(&usual) || has_died(&without), is_told_apart = has_died(&of_an_earlier_owner);
    kill(child, SIGKILL);
    assert_true(is_watched && !died_early && is_told_apart);

    assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    assert_true(has_died(&usual) && has_died(&without));
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_true(has_died(&usual) && has_died(&without));
    close(usual.fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_zombie_is_dead_with_or_without_a_pidfd)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
