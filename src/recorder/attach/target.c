#include "recorder/attach/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "arch/remote_call.h"
#include "base/clock.h"
#include "base/file.h"
#include "ledger/attach.h"
#include "recorder/launch/preload.h"
#include "recorder/tree/proc.h"

enum { OLDEST_GLIBC = 28, STATUS_BYTES = 8192, KERNEL_THREAD_FLAG = 0x200000 };

int ht_target_open(const struct ht_target *target, const char *name, int flags) {
    ht_auto_free char *path = ht_format("/proc/%d/%s", target->live_tid, name);
    return open(path, flags | O_CLOEXEC);
}

ht_buffer ht_target_read(const struct ht_target *target, const char *name) {
    ht_auto_close int fd = ht_target_open(target, name, O_RDONLY);
    ht_buffer text = {0};
    ht_read_up_to(fd, &text, SIZE_MAX);
    ht_vector_push(&text, 0);
    return text;
}

char *ht_target_link(const struct ht_target *target, const char *name) {
    ht_auto_free char *path = ht_format("/proc/%d/%s", target->live_tid, name);
    char text[PATH_MAX] = "";
    return ht_copy_text(readlink(path, text, sizeof text - 1) > 0 ? text : "");
}

static char state_of(int tid) {
    return ht_stat_state(ht_proc_stat(tid).text);
}

static bool is_alive(int tid) {
    return !strchr("ZX", state_of(tid));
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
        char status[STATUS_BYTES];
        ht_proc_read(tid, "status", status, sizeof status);
        int tracer = (int)ht_labelled_number(status, "\nTracerPid:");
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
    // Its other threads could be holding locks for as long as they are stopped.
    if (state_of(target->live_tid) == 'T')
        return ht_fail(error, "it is stopped; let it go on first, with kill -CONT %d", target->pid);
    return true;
}

static bool check_identity(int pid, struct ht_error *error) {
    struct ht_proc_status status;
    if (!ht_proc_status(pid, &status)) {
        if (kill(pid, 0) && errno == ESRCH)
            return ht_fail(error, "there is no such process; find its id with ps or pgrep, run where heaptide is");
        return ht_fail(error, "/proc does not show it; run heaptide as root, where /proc is of its own PID namespace");
    }
    if (status.process != pid)
        return ht_fail(error, "that is the id of a thread; attach to its process, %d", status.process);
    if (pid == getpid())
        return ht_fail(error, "that is heaptide itself; give the id of another process");
    if (ht_stat_number(ht_proc_stat(pid).text, HT_STAT_FLAGS) & KERNEL_THREAD_FLAG)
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
    ht_auto_vector ht_buffer sockets = ht_target_read(target, "net/unix");
    ht_auto_free char *line_end = ht_format("@heaptide-%" PRIx64 "\n", socket_id);
    return memmem(sockets.items, sockets.count, line_end, strlen(line_end));
}

static bool check_loaded_agent(const struct ht_target *target, const struct ht_loaded_object *agent,
                               struct ht_error *error) {
    ht_auto_close int own = open(target->agent_path, O_RDONLY | O_CLOEXEC);
    if (!ht_loaded_is_file(target->memory, agent->base, own))
        return ht_fail(error, "it has loaded another build of heaptide's library, which stays for good; attach with "
                              "the heaptide command of that build, or restart it");
    struct ht_attach_entry door = {0};
    uint8_t is_recording = false;
    uint64_t socket_id = 0;
    ht_memory_read(target->memory, ht_loaded_symbol(agent, HT_ATTACH_ENTRY).start, &door, sizeof door);
    ht_memory_read(target->memory, (uintptr_t)door.is_recording, &is_recording, sizeof is_recording);
    ht_memory_read(target->memory, (uintptr_t)door.attached_socket_id, &socket_id, sizeof socket_id);
    if (is_recording && !socket_id)
        return ht_fail(error, "it is already recorded, by heaptide run or by its own call; read that capture, as with "
                              "heaptide top FILE");
    if (is_recording && is_socket_open(target, socket_id))
        return ht_fail(error, "it is already recorded by another heaptide attach; end that one first");
    return true;
}

static bool check_program(const struct ht_target *target, struct ht_error *error) {
    struct ht_runtime runtime = ht_target_runtime(target);
    // It may have been started a moment ago.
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

bool ht_target_init(struct ht_target *target, int pid, struct ht_error *error) {
    *target = (struct ht_target){pid, pid, .memory = -1, .root = -1};
    return check_identity(pid, error) && ht_target_check_state(target, error) && open_memory(target, error) &&
           read_own_agent(target, error) && check_program(target, error) && check_confinement(target, error);
}

void ht_target_deinit(struct ht_target *target) {
    ht_close_at(&target->memory);
    ht_close_at(&target->root);
    free(target->agent_path);
    ht_vector_free(&target->agent_file);
}
