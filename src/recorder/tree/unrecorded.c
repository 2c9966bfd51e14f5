#include "recorder/tree/unrecorded.h"

#include <fcntl.h>

#include "base/proc.h"
#include "capture/warnings.h"
#include "exec/environment.h"
#include "ledger/handshake.h"

#define NO_LEDGER "it could not set up its recording; raise its limits on open files, file size and address space"
#define PASS_THEM_ON "keep " HT_PRELOAD_VARIABLE " and " HT_SETTINGS_VARIABLE " in its environment"

static bool has_agent_loaded(int pid) {
    ht_auto_vector ht_buffer maps = ht_proc_contents(pid, "maps");
    return strstr((const char *)maps.items, "/" HT_AGENT_NAME);
}

// A container may have confined the recorder too.
static bool is_more_confined(int pid) {
    static const char *const labels[] = {"\nNoNewPrivs:", "\nSeccomp:", "\nSeccomp_filters:"};
    for (size_t i = 0; i < HT_COUNT(labels); i++)
        if (ht_proc_status_number(pid, labels[i]) > ht_proc_status_number(getpid(), labels[i]))
            return true;
    return false;
}

static bool has_other_settings(int pid, uint64_t socket_id) {
    ht_auto_vector ht_buffer environment = ht_proc_contents(pid, "environ");
    for (size_t at = 0; at < environment.count; at += strlen((const char *)environment.items + at) + 1) {
        const char *text = ht_entry_value((char *)environment.items + at, HT_SETTINGS_VARIABLE);
        struct ht_settings settings;
        if (text)
            return !ht_settings_parse(&settings, text) || settings.socket_id != socket_id;
    }
    return false;
}

// For a program that was started with the agent in its environment, from its file alone.
static const char *cause_by_executable(enum ht_executable kind) {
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
    if (ht_proc_links_differ(pid, getpid(), "root") || ht_proc_links_differ(pid, getpid(), "ns/mnt") ||
        ht_proc_status_number(pid, "\nUid:") != getuid())
        return "it cannot read " HT_AGENT_NAME " from its root folder or as its user; install heaptide where it can";
    if (is_more_confined(pid))
        return "it was started in a seccomp sandbox without heaptide's variables; " PASS_THEM_ON;
    return "it was started by a raw system call without heaptide's variables; " PASS_THEM_ON;
}

static const char *cause_of(int pid, enum ht_executable kind, const struct ht_unrecorded *unrecorded,
                            bool has_unrecorded_parent) {
    if (kind != HT_EXECUTABLE_UNKNOWN && !ht_executable_loads_agent(kind))
        return cause_by_executable(kind);
    bool is_fork = ht_proc_is_plain_fork(pid), has_agent = has_agent_loaded(pid);
    if (!is_fork && unrecorded->exec_cause)
        return unrecorded->exec_cause;
    if (!is_fork && has_other_settings(pid, unrecorded->socket_id))
        return "it was given another " HT_SETTINGS_VARIABLE ", as by a second `heaptide run`; see that run's capture";
    if (has_agent && ht_proc_links_differ(pid, getpid(), "ns/net"))
        return "it is in another network namespace; start heaptide inside that one";
    if (has_unrecorded_parent)
        return "its parent was not recorded either; give it a `heaptide run` of its own";
    if (is_fork)
        return cause_for_fork(pid);
    return has_agent ? NO_LEDGER : cause_without_agent(pid);
}

// For a process that is running. The text is a constant, or NULL if the process has gone.
static const char *cause_by_process(int pid, const struct ht_unrecorded *unrecorded, bool has_unrecorded_parent) {
    struct ht_proc_path program = ht_proc_path(pid, "exe");
    // The kernel hides the files of a process that has gained privileges.
    bool is_privileged =
        access(program.text, F_OK) && errno == EACCES && !ht_proc_is_plain_fork(pid) && !has_unrecorded_parent;
    enum ht_executable kind = is_privileged ? HT_EXECUTABLE_SET_ID : ht_executable_at(AT_FDCWD, program.text);
    const char *cause = cause_of(pid, kind, unrecorded, has_unrecorded_parent);
    // If it has ended meanwhile, its files were empty.
    return ht_proc_status_number(pid, "\nVmRSS:") ? cause : NULL;
}

// Whether it is a task that a runtime made with clone for its own ends, as LeakSanitizer does, and no process of the
// user's.
// A process signals its parent when it ends, as does any task that has run a program.
static bool is_helper_task(int pid) {
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return *stat.text && !ht_stat_number(stat.text, HT_STAT_EXIT_SIGNAL);
}

struct ht_candidate {
    int pid;
    unsigned sightings, program_sightings; // In all, and of the program that it runs now.
    const char *cause;
    bool has_refused, has_ended; // A refusal is a cause that is certain.
    uint32_t warning;
    int64_t peak_resident_bytes, warned_bytes;
    size_t arguments_length;
    char arguments[256];
};

static struct ht_candidate *find(const struct ht_unrecorded *unrecorded, int pid) {
    ht_vector_each (candidate, &unrecorded->candidates)
        if (candidate->pid == pid)
            return candidate;
    return NULL;
}

void ht_unrecorded_watch(struct ht_unrecorded *unrecorded, int pid) {
    if (!find(unrecorded, pid))
        ht_vector_push(&unrecorded->candidates, (struct ht_candidate){.pid = pid});
}

void ht_unrecorded_clear(struct ht_unrecorded *unrecorded, int pid) {
    struct ht_candidate *candidate = find(unrecorded, pid);
    if (candidate && candidate->warning)
        ht_interner_rewarn(unrecorded->interner, candidate->warning,
                           "process %d was recorded only from some time after it began", pid);
    if (candidate)
        *candidate = unrecorded->candidates.items[--unrecorded->candidates.count];
}

static uint32_t warn(struct ht_unrecorded *unrecorded, uint32_t warning, int pid, uint32_t command,
                     int64_t resident_bytes, const char *cause) {
    return ht_interner_rewarn(
        unrecorded->interner, warning, "process %d (%.200s) " HT_WAS_NOT_RECORDED_AND_HAD "%.1f MiB resident: %s", pid,
        ht_capture_string(unrecorded->interner->capture, command), (double)resident_bytes / (double)HT_MIB, cause);
}

void ht_unrecorded_warn(struct ht_unrecorded *unrecorded, int pid, uint32_t command, int64_t resident_bytes,
                        enum ht_executable kind) {
    warn(unrecorded, 0, pid, command, resident_bytes, cause_by_executable(kind));
}

static void conclude(struct ht_unrecorded *unrecorded, struct ht_candidate *candidate) {
    // More than a capture has warnings for. The commands of endless processes would fill the interner.
    enum { MOST_WARNED_OF = 100 };
    if (!candidate->cause || (!candidate->warning && unrecorded->warned_count++ >= MOST_WARNED_OF))
        return;
    uint32_t command = ht_interner_command(unrecorded->interner, candidate->arguments, candidate->arguments_length);
    candidate->warning =
        warn(unrecorded, candidate->warning, candidate->pid, command, candidate->peak_resident_bytes, candidate->cause);
    candidate->warned_bytes = candidate->peak_resident_bytes;
}

// A large process may be what has the recorder killed. But a program that is slow to load has no ledger yet either.
static bool is_due_a_warning(const struct ht_candidate *candidate) {
    bool is_past_loading = candidate->sightings > 200 || candidate->peak_resident_bytes > (int64_t)(128 * HT_MIB);
    return is_past_loading && candidate->peak_resident_bytes > candidate->warned_bytes + candidate->warned_bytes / 8;
}

// One sighting may be of a child between vfork and exec. The cause is looked for again ever more rarely, since a
// program that is still loading gives a wrong one.
static void find_cause(const struct ht_unrecorded *unrecorded, struct ht_candidate *candidate, int parent) {
    if (candidate->has_refused || candidate->sightings < 2 ||
        candidate->program_sightings & (candidate->program_sightings - 1))
        return;
    const char *cause = cause_by_process(candidate->pid, unrecorded, find(unrecorded, parent));
    candidate->cause = cause ? cause : candidate->cause;
}

static bool observe(const struct ht_unrecorded *unrecorded, struct ht_candidate *candidate) {
    struct ht_proc_status status;
    if (!ht_proc_status(candidate->pid, &status) || !status.resident_bytes)
        return false;
    char arguments[sizeof candidate->arguments];
    size_t length = ht_proc_read(candidate->pid, "cmdline", arguments, sizeof arguments);
    if (length && (length != candidate->arguments_length || memcmp(arguments, candidate->arguments, length) != 0)) {
        memcpy(candidate->arguments, arguments, length);
        candidate->arguments_length = length;
        candidate->peak_resident_bytes = 0; // That was another program's.
        candidate->program_sightings = 0;
    }
    candidate->peak_resident_bytes = ht_max(candidate->peak_resident_bytes, status.peak_resident_bytes);
    candidate->sightings++;
    candidate->program_sightings++;
    find_cause(unrecorded, candidate, status.parent);
    return true;
}

void ht_unrecorded_note_refusal(struct ht_unrecorded *unrecorded, int pid, const char *cause) {
    ht_unrecorded_watch(unrecorded, pid);
    struct ht_candidate *candidate = find(unrecorded, pid);
    candidate->cause = cause;
    candidate->has_refused = true;
    observe(unrecorded, candidate);
    conclude(unrecorded, candidate);
}

// Ids are given out in order, so only those since the last look can be new.
static void look_for_new(struct ht_unrecorded *unrecorded, bool has_ledger(const void *context, int pid),
                         const void *context) {
    int newest = ht_proc_newest_pid(), limit = newest < unrecorded->newest_pid ? ht_proc_pid_limit() : INT32_MAX;
    for (int pid = unrecorded->newest_pid; newest && newest < limit && pid != newest;) {
        pid = pid + 1 < limit ? pid + 1 : 1;
        struct ht_proc_status status;
        if (!has_ledger(context, pid) && ht_proc_status(pid, &status) && status.process == pid &&
            (has_ledger(context, status.parent) || find(unrecorded, status.parent)) && !is_helper_task(pid))
            ht_unrecorded_watch(unrecorded, pid);
    }
    unrecorded->newest_pid = newest;
}

void ht_unrecorded_look(struct ht_unrecorded *unrecorded, bool has_ledger(const void *context, int pid),
                        const void *context) {
    if (unrecorded->newest_pid)
        look_for_new(unrecorded, has_ledger, context);
    size_t kept = 0;
    ht_vector_each (candidate, &unrecorded->candidates) {
        // A process that has ended is kept until the next look, since its ledger may be waiting to be admitted.
        if (candidate->has_ended) {
            conclude(unrecorded, candidate);
            continue;
        }
        candidate->has_ended = !observe(unrecorded, candidate);
        if (is_due_a_warning(candidate))
            conclude(unrecorded, candidate);
        unrecorded->candidates.items[kept++] = *candidate;
    }
    unrecorded->candidates.count = kept;
}

void ht_unrecorded_finish(struct ht_unrecorded *unrecorded) {
    ht_vector_each (candidate, &unrecorded->candidates)
        conclude(unrecorded, candidate);
    ht_vector_free(&unrecorded->candidates);
}
