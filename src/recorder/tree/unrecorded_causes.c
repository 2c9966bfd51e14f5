#include "recorder/tree/unrecorded_causes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "exec/environment.h"
#include "ledger/handshake.h"
#include "recorder/tree/proc.h"

#define NO_LEDGER "it could not set up its recording; raise its limits on open files, file size and address space"
#define PASS_THEM_ON "keep " HT_PRELOAD_VARIABLE " and " HT_SETTINGS_VARIABLE " in its environment"

// The caller frees it. It ends with a zero byte.
static ht_buffer contents_of(int pid, const char *name) {
    ht_auto_close int fd = ht_proc_open(pid, name);
    ht_buffer contents = {0};
    if (fd >= 0)
        ht_read_up_to(fd, &contents, 4 * HT_MIB);
    ht_vector_push(&contents, 0);
    return contents;
}

static bool has_run_program(int pid) {
    enum { FORKED_WITHOUT_EXEC_FLAG = 0x40 };
    return !(ht_stat_number(ht_proc_stat(pid).text, HT_STAT_FLAGS) & FORKED_WITHOUT_EXEC_FLAG);
}

static bool has_agent_loaded(int pid) {
    ht_auto_vector ht_buffer maps = contents_of(pid, "maps");
    return strstr((const char *)maps.items, "/" HT_AGENT_NAME);
}

// `link` names a namespace or a folder under /proc/PID.
static bool has_other(int pid, const char *link) {
    ht_auto_free char *ours = ht_format("/proc/self/%s", link), *theirs = ht_format("/proc/%d/%s", pid, link);
    struct stat own, other;
    return !stat(ours, &own) && !stat(theirs, &other) && !ht_is_same_file(&own, &other);
}

static uint64_t status_number(int pid, const char *label) {
    ht_auto_vector ht_buffer status = contents_of(pid, "status");
    return ht_labelled_number((const char *)status.items, label);
}

// A container may have confined the recorder too.
static bool is_more_confined(int pid) {
    static const char *const labels[] = {"\nNoNewPrivs:", "\nSeccomp:", "\nSeccomp_filters:"};
    for (size_t i = 0; i < HT_COUNT(labels); i++)
        if (status_number(pid, labels[i]) > status_number(getpid(), labels[i]))
            return true;
    return false;
}

static bool has_other_settings(int pid, uint64_t socket_id) {
    ht_auto_vector ht_buffer environment = contents_of(pid, "environ");
    for (size_t at = 0; at < environment.count; at += strlen((const char *)environment.items + at) + 1) {
        const char *text = ht_entry_value((char *)environment.items + at, HT_SETTINGS_VARIABLE);
        struct ht_settings settings;
        if (text)
            return !ht_settings_parse(&settings, text) || settings.socket_id != socket_id;
    }
    return false;
}

const char *ht_unrecorded_cause_of(enum ht_executable kind) {
    switch (kind) {
    case HT_EXECUTABLE_STATIC:
        return "it is statically linked; link it dynamically against glibc";
    case HT_EXECUTABLE_SET_ID:
        return "it is set-id or has file capabilities; run a copy that has neither";
    case HT_EXECUTABLE_OTHER_LIBC:
        return "its C library is musl or another that is not glibc; use a build for glibc";
    case HT_EXECUTABLE_OTHER_MACHINE:
        return "it is a 32-bit program or one for another processor; use a native 64-bit build";
    default:
        return NO_LEDGER;
    }
}

static const char *cause_for_fork(int pid) {
    if (is_more_confined(pid))
        return "it was forked in a seccomp sandbox; turn the sandbox off while recording";
    return "it was forked by a raw system call or in a signal handler; start it with fork(), outside any handler";
}

static const char *cause_without_agent(int pid) {
    if (has_other(pid, "root") || has_other(pid, "ns/mnt") || status_number(pid, "\nUid:") != getuid())
        return "it cannot read " HT_AGENT_NAME " from its root folder or as its user; install heaptide where it can";
    if (is_more_confined(pid))
        return "it was started in a seccomp sandbox without heaptide's variables; " PASS_THEM_ON;
    return "it was started by a raw system call without heaptide's variables; " PASS_THEM_ON;
}

static const char *cause_of(int pid, enum ht_executable kind, const struct ht_unrecorded_context *context,
                            bool has_stray_parent) {
    if (kind != HT_EXECUTABLE_UNKNOWN && !ht_executable_loads_agent(kind))
        return ht_unrecorded_cause_of(kind);
    bool is_fork = !has_run_program(pid), has_agent = has_agent_loaded(pid);
    if (!is_fork && context->exec_cause)
        return context->exec_cause;
    if (!is_fork && has_other_settings(pid, context->socket_id))
        return "it was given another " HT_SETTINGS_VARIABLE ", as by a second `heaptide run`; see that run's capture";
    if (has_agent && has_other(pid, "ns/net"))
        return "it is in another network namespace; start heaptide inside that one";
    if (has_stray_parent)
        return "its parent was not recorded either; give it a `heaptide run` of its own";
    if (is_fork)
        return cause_for_fork(pid);
    return has_agent ? NO_LEDGER : cause_without_agent(pid);
}

const char *ht_unrecorded_cause(int pid, const struct ht_unrecorded_context *context, bool has_stray_parent) {
    ht_auto_free char *program = ht_format("/proc/%d/exe", pid);
    // The kernel hides the files of a process that has gained privileges.
    bool is_privileged = access(program, F_OK) && errno == EACCES && has_run_program(pid) && !has_stray_parent;
    enum ht_executable kind = is_privileged ? HT_EXECUTABLE_SET_ID : ht_executable_at(AT_FDCWD, program);
    const char *cause = cause_of(pid, kind, context, has_stray_parent);
    // If it has ended meanwhile, its files were empty.
    return status_number(pid, "\nVmRSS:") ? cause : NULL;
}

// A process signals its parent when it ends, as does any task that has run a program.
bool ht_is_helper_task(int pid) {
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return *stat.text && !ht_stat_number(stat.text, HT_STAT_EXIT_SIGNAL);
}
