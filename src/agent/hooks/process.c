// The calls by which a process ends, and by which it learns how its children did.
#include "agent/loader/next.h"
#include "agent/process/ending.h"

HT_EXPORT void _exit(int status) { // NOLINT(bugprone-reserved-identifier)
    ht_note_exit(status);
    HT_NEXT(_exit)(status);
    __builtin_unreachable();
}

HT_EXPORT void _Exit(int status) { // NOLINT(bugprone-reserved-identifier)
    _exit(status);
}

static pid_t noted(pid_t pid, const int *status) {
    if (pid > 0)
        ht_note_reaped(pid, *status);
    return pid;
}

HT_EXPORT pid_t wait4(pid_t which, int *status, int options, struct rusage *usage) {
    int own_status = 0;
    status = status ? status : &own_status;
    return noted(HT_NEXT(wait4)(which, status, options, usage), status);
}

HT_EXPORT pid_t wait3(int *status, int options, struct rusage *usage) {
    return wait4(-1, status, options, usage);
}

HT_EXPORT pid_t waitpid(pid_t which, int *status, int options) {
    int own_status = 0;
    status = status ? status : &own_status;
    return noted(HT_NEXT(waitpid)(which, status, options), status);
}

HT_EXPORT pid_t wait(int *status) {
    return waitpid(-1, status, 0);
}

HT_EXPORT int waitid(idtype_t kind, id_t which, siginfo_t *child, int options) {
    siginfo_t own_child;
    child = child ? child : &own_child;
    int result = HT_NEXT(waitid)(kind, which, child, options);
    if (!result && child->si_code == CLD_EXITED)
        ht_note_reaped(child->si_pid, W_EXITCODE(child->si_status, 0));
    else if (!result && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
        ht_note_reaped(child->si_pid, W_EXITCODE(0, child->si_status));
    return result;
}
