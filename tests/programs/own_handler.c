// Installs handlers of SIGTERM in both ways, and checks what it is told of them.
#include <signal.h>

#include "program.h"

static volatile sig_atomic_t handled;

static void plain(int number) {
    handled += number == SIGTERM;
}

static void with_info(int number, siginfo_t *info, void *context) {
    handled += number == SIGTERM && info->si_pid == getpid() && context;
}

int main(void) {
    struct sigaction old;
    CHECK(signal(SIGTERM, plain) == SIG_DFL && raise(SIGTERM) == 0);
    CHECK(signal(SIGTERM, plain) == plain);
    CHECK(sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = with_info, .sa_flags = SA_SIGINFO}, &old) == 0);
    CHECK(old.sa_handler == plain && !(old.sa_flags & SA_SIGINFO) && old.sa_flags & SA_RESTART);
    CHECK(raise(SIGTERM) == 0 && sigaction(SIGTERM, NULL, &old) == 0);
    CHECK(old.sa_sigaction == with_info && old.sa_flags & SA_SIGINFO);
    printf("%d handled\n", handled);
    return 0;
}
