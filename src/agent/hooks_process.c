// Writes down how this process and its children end, which only a process and its parent can know.
#include <stdlib.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/hooks.h"
#include "agent/ledger_file.h"
#include "agent/next.h"
#include "agent/python.h"
#include "agent/system.h"
#include "base/clock.h"

// These hooks run in signal handlers, perhaps while the thread is busy, so they take no lock.
static bool is_recording(void) {
    return ht_acquire(ht_agent.level) > HT_UNSTARTED;
}

static void note_exit(int status, __attribute__((unused)) void *unused) {
    // A child of vfork shares its parent's ledger.
    static char text[4096];
    if (!is_recording() || ht_agent.pid != ht_syscall(SYS_getpid))
        return;
    if (ht_enter()) {
        ht_python_watch();
        ht_leave();
    }
    struct ht_ledger_header *header = ht_ledger.header;
    ht_read_small_file("/proc/thread-self/status", text, sizeof text);
    header->exit_resident_bytes = ht_labelled_number(text, "\nVmRSS:") * HT_KIB;
    header->exit_peak_resident_bytes = ht_labelled_number(text, "\nVmHWM:") * HT_KIB;
    header->exit_status = status & 0xff;
    ht_release(header->exit_time_ns, ht_now_ns());
}

void ht_hook_exit(void) {
    on_exit(note_exit, NULL);
}

HT_EXPORT void _exit(int status) { // NOLINT(bugprone-reserved-identifier)
    ht_next_require();
    note_exit(status, NULL);
    ht_next._exit(status);
    __builtin_unreachable();
}

HT_EXPORT void _Exit(int status) { // NOLINT(bugprone-reserved-identifier)
    _exit(status);
}

static void note_reaped(pid_t pid, int wait_status) {
    if (pid <= 0 || !is_recording() || !(WIFEXITED(wait_status) || WIFSIGNALED(wait_status)))
        return;
    struct ht_ledger_header *header = ht_ledger.header;
    struct ht_ledger_reaped *entry = &header->reaped[(ht_add(header->reaped_count, 1) - 1) % HT_LEDGER_REAPED];
    ht_release(entry->time_ns, 0);
    entry->pid = pid;
    entry->wait_status = wait_status;
    ht_release(entry->time_ns, ht_now_ns());
}

HT_EXPORT pid_t wait4(pid_t which, int *status, int options, struct rusage *usage) {
    int own_status = 0;
    status = status ? status : &own_status;
    ht_next_require();
    pid_t pid = ht_next.wait4(which, status, options, usage);
    note_reaped(pid, pid > 0 ? *status : 0);
    return pid;
}

HT_EXPORT pid_t wait3(int *status, int options, struct rusage *usage) {
    return wait4(-1, status, options, usage);
}

HT_EXPORT pid_t waitpid(pid_t which, int *status, int options) {
    int own_status = 0;
    status = status ? status : &own_status;
    ht_next_require();
    pid_t pid = ht_next.waitpid(which, status, options);
    note_reaped(pid, pid > 0 ? *status : 0);
    return pid;
}

HT_EXPORT pid_t wait(int *status) {
    return waitpid(-1, status, 0);
}

HT_EXPORT int waitid(idtype_t kind, id_t which, siginfo_t *child, int options) {
    siginfo_t own_child;
    child = child ? child : &own_child;
    ht_next_require();
    int result = ht_next.waitid(kind, which, child, options);
    if (!result && child->si_code == CLD_EXITED)
        note_reaped(child->si_pid, W_EXITCODE(child->si_status, 0));
    else if (!result && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
        note_reaped(child->si_pid, W_EXITCODE(0, child->si_status));
    return result;
}
