#include "recorder/attach/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/remote_call.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "ledger/attach.h"
#include "recorder/launch/preload.h"
#include "symbols/regular_file.h"

enum { OLDEST_GLIBC = 28, STATUS_BYTES = 8192, KERNEL_THREAD_FLAG = 0x200000 };

int ht_target_open(const struct ht_target *target, const char *name, int flags) {
    return open(ht_proc_path(target->live_tid, name).text, flags | O_CLOEXEC);
}

static bool is_alive(int tid) {
    return !strchr("ZX", ht_proc_state(tid));
}

static bool find_live_thread(struct ht_target *target) {
    target->live_tid = target->pid;
    if (is_alive(target->pid))
        return true;
    ht_auto_vector ht_ids tids = ht_proc_threads(target->pid);
    ht_vector_each (tid, &tids)
        target->live_tid = target->live_tid == target->pid && is_alive((int)*tid) ? (int)*tid : target->live_tid;
    return target->live_tid != target->pid;
}

// Another heaptide's tracer is gone in a moment, and so is one that has just been killed.
static int tracer_of(int tid) {
    enum { MOST_NAPS = 200 };
    for (int naps = 0;; naps++) {
        int tracer = (int)ht_proc_status_number(tid, "\nTracerPid:");
        if (!tracer || naps == MOST_NAPS)
            return tracer;
        nanosleep(&(struct timespec){.tv_nsec = HT_MILLISECOND}, NULL);
    }
}

bool ht_target_check_state(struct ht_target *target, struct ht_error *error) {
    char name[64];
    if (!find_live_thread(target))
        return ht_fail(error,
                       "it has ended, and is a zombie until its parent waits for it; attach to a running process");
    int tracer = tracer_of(target->live_tid);
    if (tracer) {
        ht_proc_read(tracer, "comm", name, sizeof name);
        return ht_fail(error, "it is already traced by process %d (%.*s); end that, or detach it, first", tracer,
                       (int)strcspn(name, "\n"), name);
    }
    // The threads of a stopped process could be holding locks for as long as that lasts.
    if (ht_proc_state(target->live_tid) == 'T')
        return ht_fail(error, "it is stopped; let it go on first, with kill -CONT %d", target->pid);
    return true;
}

static bool check_identity(int pid, struct ht_error *error) {
    struct ht_proc_status status;
    if (!ht_proc_status(pid, &status)) {
        if (ht_pid_is_unused(pid))
            return ht_fail(error, "there is no such process; find its id with ps or pgrep, run where heaptide is");
        return ht_fail(error, "/proc does not show it; run heaptide as root, where /proc is of its own PID namespace");
    }
    if (status.process != pid)
        return ht_fail(error, "that is the id of a thread; attach to its process, %d", status.process);
    if (pid == getpid())
        return ht_fail(error, "that is heaptide itself; give the id of another process");
    if (ht_proc_stat_number(pid, HT_STAT_FLAGS) & KERNEL_THREAD_FLAG)
        return ht_fail(error, "it is a thread of the kernel's, which has no heap; attach to a program");
    return true;
}

const char *ht_permission_advice(void) {
    int scope = ht_proc_ptrace_scope();
    if (scope == 3)
        return "kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot; start it with heaptide run instead";
    if (!geteuid())
        return "heaptide needs CAP_SYS_PTRACE, which a container gets with --cap-add SYS_PTRACE, and leave from any "
               "security module";
    if (scope)
        return "kernel.yama.ptrace_scope restricts ptrace; run heaptide with sudo, or for your own processes set that "
               "sysctl to 0";
    return "it is another user's, or has changed its user or made itself undumpable; run heaptide with sudo";
}

// The kernel makes the same check here as for ptrace.
static bool open_memory(struct ht_target *target, struct ht_error *error) {
    target->memory = ht_target_open(target, "mem", O_RDWR);
    target->root = target->memory < 0 ? -1 : ht_target_open(target, "root", O_PATH | O_DIRECTORY);
    if (target->root >= 0)
        return true;
    if (errno == EACCES || errno == EPERM)
        return ht_fail(error, "no permission: %s", ht_permission_advice());
    return ht_fail_os(error, errno, "cannot open its memory");
}

static bool read_own_agent(struct ht_target *target, struct ht_error *error) {
    target->agent_path = ht_find_agent(error);
    if (!target->agent_path)
        return false;
    ht_auto_close int fd = open(target->agent_path, O_RDONLY | O_CLOEXEC);
    return (fd >= 0 && ht_read_up_to(fd, &target->agent_file, SIZE_MAX)) ||
           ht_fail_os(error, errno, "cannot read %s", target->agent_path);
}

struct ht_runtime ht_target_runtime(const struct ht_target *target) {
    uint64_t auxv[256];
    size_t length = ht_proc_read(target->live_tid, "auxv", (char *)auxv, sizeof auxv);
    return ht_runtime_find(target->memory, auxv, length / sizeof *auxv);
}

bool ht_target_has_same_program(const struct ht_target *target) {
    // An address that is not mapped is an error, and an address space that has gone is an empty file.
    return pread(target->memory, &(char){0}, 1, 0) != 0;
}

// For a program in which glibc's loader was not found.
static bool explain_foreign_program(const struct ht_target *target, struct ht_error *error) {
    ht_auto_close int program = ht_target_open(target, "exe", O_RDONLY);
    Elf64_Ehdr header;
    if (pread(program, &header, sizeof header, 0) != sizeof header)
        return ht_fail(error, "it does not use glibc's loader; heaptide needs a program that is linked with glibc");
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != HT_ELF_MACHINE)
        return ht_fail(error, "it is a 32-bit program, or one for another processor; use a 64-bit build of it");
    char loader[256] = "";
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum && !*loader; i++)
        if (pread(program, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) == sizeof segment &&
            segment.p_type == PT_INTERP && pread(program, loader, sizeof loader - 1, (off_t)segment.p_offset) < 0)
            break;
    if (!*loader)
        return ht_fail(error, "it is statically linked, so it cannot load heaptide; link it dynamically with glibc");
    return ht_fail(error, "it uses %s, and heaptide needs glibc; use a build for glibc, as in a Debian-based image",
                   strstr(loader, "musl") ? "musl" : loader);
}

static bool is_socket_open(const struct ht_target *target, uint64_t socket_id) {
    ht_auto_vector ht_buffer sockets = ht_proc_contents(target->live_tid, "net/unix");
    ht_auto_free char *line_end = ht_format("@heaptide-%" PRIx64 "\n", socket_id);
    return memmem(sockets.items, sockets.count, line_end, strlen(line_end));
}

static bool check_loaded_agent(struct ht_target *target, const struct ht_loaded_object *agent, struct ht_error *error) {
    ht_auto_close int own = open(target->agent_path, O_RDONLY | O_CLOEXEC);
    if (!ht_loaded_is_file(target->memory, agent->base, own))
        return ht_fail(error, "it has loaded another build of heaptide's library, which stays for good; attach with "
                              "the heaptide command of that build, or restart it");
    struct ht_attach_entry entry = {0};
    uint8_t is_recording = false;
    uint64_t socket_id = 0;
    ht_remote_read(target->memory, ht_loaded_symbol(agent, HT_ATTACH_ENTRY).start, &entry, sizeof entry);
    ht_remote_read(target->memory, (uintptr_t)entry.is_recording, &is_recording, sizeof is_recording);
    ht_remote_read(target->memory, (uintptr_t)entry.attached_socket_id, &socket_id, sizeof socket_id);
    target->socket_id = is_recording ? socket_id : 0;
    if (target->may_be_recorded)
        return true;
    if (is_recording && !socket_id)
        return ht_fail(error, "it is already recorded, by heaptide run or by its own call; read that capture, as with "
                              "heaptide top FILE");
    if (is_recording && is_socket_open(target, socket_id))
        return ht_fail(error, "it is already recorded by another heaptide attach; end that one first");
    return true;
}

static bool check_program(struct ht_target *target, struct ht_error *error) {
    struct ht_runtime runtime = ht_target_runtime(target);
    // The process may have been started a moment ago.
    for (int naps = 0; runtime.loader.hashes && !runtime.libc.hashes && naps < 1000; naps++) {
        nanosleep(&(struct timespec){.tv_nsec = HT_MILLISECOND}, NULL);
        runtime = ht_target_runtime(target);
    }
    if (!runtime.loader.hashes)
        return explain_foreign_program(target, error);
    if (!runtime.libc.hashes)
        return ht_fail(error, "it has not loaded the C library; try again once it has started");
    unsigned needed = ht_newest_glibc_named(target->agent_file.items, target->agent_file.count);
    needed = ht_max(needed, OLDEST_GLIBC);
    if (ht_runtime_newest_glibc(&runtime) < needed)
        return ht_fail(error, "its glibc is older than 2.%u, which this heaptide needs; %s", needed,
                       ht_runtime_newest_glibc(&runtime) < OLDEST_GLIBC ? "run it on a newer system or image"
                                                                        : "build heaptide on a system as old as its");
    if (runtime.agent.hashes && !check_loaded_agent(target, &runtime.agent, error))
        return false;
    return runtime.stub_place ||
           ht_fail(error, "its libraries have no spare room for heaptide's entry; start it with heaptide run instead");
}

static bool check_confinement(const struct ht_target *target, struct ht_error *error) {
    enum { STRICT_SECCOMP = 1 };
    char status[STATUS_BYTES];
    ht_proc_read(target->live_tid, "status", status, sizeof status);
    if (ht_labelled_number(status, "\nSeccomp:") == STRICT_SECCOMP)
        return ht_fail(error, "it is in strict seccomp mode, where loading a library would kill it; start it with "
                              "heaptide run instead");
    if (strstr(status, "_Thread_features:\tshstk"))
        return ht_fail(error, "it has a shadow stack, which forbids the way back from heaptide's entry; start it with "
                              "heaptide run instead");
    return ht_can_save_processor_state() ||
           ht_fail(error, "this processor lacks XSAVE; start the program with heaptide run instead");
}

static bool init(struct ht_target *target, int pid, bool may_be_recorded, struct ht_error *error) {
    *target = (struct ht_target){pid, pid, .memory = -1, .root = -1, .may_be_recorded = may_be_recorded};
    return check_identity(pid, error) && ht_target_check_state(target, error) && open_memory(target, error) &&
           read_own_agent(target, error) && check_program(target, error) && check_confinement(target, error);
}

bool ht_target_init(struct ht_target *target, int pid, struct ht_error *error) {
    return init(target, pid, false, error);
}

bool ht_target_init_for_snapshot(struct ht_target *target, int pid, struct ht_error *error) {
    return init(target, pid, true, error);
}

bool ht_target_init_for_reading(struct ht_target *target, int pid, struct ht_error *error) {
    *target = (struct ht_target){pid, pid, .memory = -1, .root = -1};
    return check_identity(pid, error) && (find_live_thread(target) || ht_fail(error, "it has ended")) &&
           open_memory(target, error);
}

void ht_target_deinit(struct ht_target *target) {
    ht_close_at(&target->memory);
    ht_close_at(&target->root);
    free(target->agent_path);
    ht_vector_free(&target->agent_file);
}

// Only root may open what is mapped.
static void offer_if_deleted(const struct ht_target *target, struct ht_resolver *resolver, struct ht_mapping mapping) {
    if (!mapping.is_code || mapping.is_shared || !strstr(mapping.name, " (deleted)"))
        return;
    ht_auto_free char *path =
        ht_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->live_tid, mapping.start, mapping.end);
    ht_symbolizer_offer(resolver->symbolizer, ht_open_regular(path, &(struct stat){0}));
}

// A service that has run for long has often been deployed or upgraded over.
void ht_offer_replaced_files(const struct ht_target *target, struct ht_resolver *resolver) {
    ht_symbolizer_offer(resolver->symbolizer, ht_target_open(target, "exe", O_RDONLY));
    ht_auto_vector ht_buffer maps = ht_proc_contents(target->live_tid, "maps");
    for (char *rest = (char *)maps.items, *line; (line = strsep(&rest, "\n"));)
        offer_if_deleted(target, resolver, ht_mapping_parse(line));
}

// Joining a user namespace gives its maker the rights that it needs there, but is for good. So a child does it, which
// shares our descriptors and puts the socket in place of `fd`. Returns 0, or errno.
static int make_socket_there(const struct ht_target *target, int fd) {
    ht_auto_close int network = ht_target_open(target, "ns/net", O_RDONLY);
    ht_auto_close int users = ht_target_open(target, "ns/user", O_RDONLY);
    // Without a signal for its end, it can be waited for even if we were started with SIGCHLD ignored.
    long child = syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL);
    if (!child) {
        if (setns(network, CLONE_NEWNET) && (setns(users, CLONE_NEWUSER) || setns(network, CLONE_NEWNET)))
            _exit(EPERM);
        int made = ht_listener_socket(), failure = made < 0 || dup3(made, fd, O_CLOEXEC) < 0 ? errno : 0;
        ht_close_at(&made);
        _exit(failure);
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid((int)child, &status, __WALL)) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

struct ht_settings ht_settings_for_target(const struct ht_target *target, struct ht_settings settings) {
    if (ht_proc_links_differ(target->live_tid, getpid(), "ns/user")) {
        ht_auto_vector ht_buffer map = ht_proc_contents(target->live_tid, "uid_map");
        settings.recorder_uid = ht_uid_inside((const char *)map.items, geteuid());
    }
    return settings;
}

// A fork that has changed its root still runs the code that it loaded before.
bool ht_target_check_is_beside(const struct ht_target *target, int first_pid, struct ht_error *error) {
    if (ht_proc_links_differ(target->live_tid, first_pid, "ns/net"))
        return ht_fail(error, "it is in another network namespace than process %d; attach to it separately", first_pid);
    if (ht_proc_links_differ(target->live_tid, first_pid, "root") && !ht_proc_is_plain_fork(target->pid))
        return ht_fail(error, "it has another root folder than process %d; attach to it separately", first_pid);
    return true;
}

bool ht_listen_for_target(const struct ht_target *target, struct ht_listener *listener,
                          const struct ht_settings *settings, struct ht_error *error) {

    if (!ht_proc_links_differ(target->live_tid, getpid(), "ns/net"))
        return true;
    int failure = make_socket_there(target, listener->fd);
    if (failure == EPERM)
        return ht_fail(error, "no permission to enter its network namespace; run heaptide as root on the host, or in a "
                              "container that shares the target's network");
    return failure ? ht_fail_os(error, failure, "cannot make a socket in its network namespace")
                   : ht_listener_bind(listener, settings, error);
}

void ht_name_as_target(const struct ht_target *target, struct ht_interner *interner) {
    if (ht_proc_links_differ(target->live_tid, getpid(), "ns/mnt") ||
        ht_proc_links_differ(target->live_tid, getpid(), "root"))
        ht_resolver_use_root(interner->resolver, target->root);
    ht_offer_replaced_files(target, interner->resolver);

    char folder[PATH_MAX] = "";
    if (readlink(ht_proc_path(target->live_tid, "cwd").text, folder, sizeof folder - 1) < 0)
        *folder = '\0';
    uint32_t name = ht_interner_string(interner, folder);
    ht_capture_run(interner->capture)->folder = name;
}

bool ht_begin_capture_of(const struct ht_target *target, struct ht_session *session, struct ht_capture *capture,
                         struct ht_error *error) {
    session->cgroup_pid = target->pid;
    if (!ht_session_begin_midway(
            session, capture, target->pid, target->live_tid,
            "an attach follows forks, but not the programs that they start; attach to it, or use `heaptide run`",
            error))
        return false;
    ht_name_as_target(target, &session->recorder.interner);
    ht_capture_run(capture)->was_attached = true;
    return true;
}
