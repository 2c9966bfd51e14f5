// Prints "ready", then the number of each signal that it gets and each line that it reads, until the input ends.
// The signals of job control keep their usual effect.
#include <signal.h>

#include "program.h"

static void log_signal(int number) {
    const char line[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\n'};
    CHECK(write(STDOUT_FILENO, line, sizeof line) == sizeof line);
}

int main(void) {
    struct sigaction action = {.sa_handler = log_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGTSTP && number != SIGTTIN && number != SIGTTOU && number != SIGCONT)
            sigaction(number, &action, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[128]; fgets(line, sizeof line, stdin);)
        fputs(line, stdout);
    return 0;
}
