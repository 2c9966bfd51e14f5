// Calls that wait for a recorder which does not answer. Each scenario goes on when it has read a line.
#include "api_calls.h"

static void tell_and_wait(const char *news) {
    puts(news);
    char line[16];
    CHECK(read(STDIN_FILENO, line, sizeof line) >= 0);
}

STEP void flush_and_stop(void) {
    START(.path = "out.heaptide");
    hold(MIB);
    tell_and_wait("started");
    FAILS(api.flush(&error), HEAPTIDE_SYSTEM_ERROR, "does not answer");
    EQUAL(error.os_errno, ETIMEDOUT);
    FAILS(api.stop(&error), HEAPTIDE_SYSTEM_ERROR, "does not answer");
    CHECK(!api.active());
    tell_and_wait("stopped");
}

STEP void start_in_vain(void) {
    int ends[2];
    CHECK(pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0);
    while (write(ends[1], (char[4 * KIB]){0}, 4 * KIB) > 0)
        continue;
    CHECK(fcntl(ends[1], F_SETFL, 0) == 0);
    FAILS(api.start(OPTIONS(.fd = ends[1]), &error), HEAPTIDE_SYSTEM_ERROR, "does not answer");
    CHECK(!api.active());
    tell_and_wait("failed");
}

MAIN(SCENARIO(flush_and_stop), SCENARIO(start_in_vain))
