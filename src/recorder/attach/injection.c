#include "recorder/attach/injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "recorder/attach/remote_call.h"
#include "recorder/attach/safe_point.h"
#include "recorder/attach/seccomp.h"
#include "symbols/regular_file.h"

struct loading {
    const struct ht_target *target;
    struct ht_runtime *runtime;
    const struct ht_remote_call *call;
    char loader_error[512]; //
};

static uintptr_t function_named(const struct ht_runtime *runtime, const char *name) {
    uintptr_t function = ht_loaded_symbol(&runtime->libc, name).start;
    return function ? function : ht_loaded_symbol(&runtime->libdl, name).start;
}

static uintptr_t copy_text(const struct loading *loading, const char *text) {
    return ht_remote_call_copy_in(loading->call, text, strlen(text) + 1);
}

static void read_loader_error(struct loading *loading) {
    uintptr_t text = ht_remote_call_run(loading->call, function_named(loading->runtime, "dlerror"), 0, 0);
    if (pread(loading->target->memory, loading->loader_error, sizeof loading->loader_error - 1, (off_t)text) <= 0)
        *loading->loader_error = '\0';
}

static bool load_from(struct loading *loading, const char *path) {
    // Before glibc 2.34 a program may lack dlopen, but libc has one for its own use, which wants this flag.
    const uint64_t as_dlopen = 0x80000000;
    uintptr_t name = copy_text(loading, path), open_library = function_named(loading->runtime, "dlopen");
    uint64_t mode = RTLD_NOW | (open_library ? 0 : as_dlopen);
    open_library = open_library ? open_library : function_named(loading->runtime, "__libc_dlopen_mode");
    struct link_map link;
    if (name && ht_remote_read(loading->target->memory, ht_remote_call_run(loading->call, open_library, name, mode),
                               &link, sizeof link)) {
        loading->runtime->agent = ht_loaded_object_at(loading->target->memory, link.l_addr, (uintptr_t)link.l_ld);
        return true;
    }
    read_loader_error(loading);
    return false;
}

// From here the agent finds the rest of heaptide, in case the program comes to use the library itself.
static bool load_in_place(struct loading *loading) {
    const struct ht_target *target = loading->target;
    struct stat ours, theirs;
    ht_auto_close int fd = ht_open_regular_in(target->root, target->agent_path, &theirs);
    return fd >= 0 && !stat(target->agent_path, &ours) && ht_is_same_content(&ours, &theirs) &&
           load_from(loading, target->agent_path);
}

static bool write_agent(const struct ht_target *target, int fd) {
    return fd >= 0 && ht_write_all(fd, target->agent_file.items, target->agent_file.count);
}

// The process decides what its descriptor is by now, so nothing but an empty file without a name is written to.
static bool fill_memory_file(const struct ht_target *target, int its_fd) {
    ht_auto_free char *name = ht_format("fd/%d", its_fd);
    ht_auto_close int place = ht_target_open(target, name, O_PATH);
    struct stat status;
    if (fstat(place, &status) || !S_ISREG(status.st_mode) || status.st_nlink || status.st_size)
        return false;
    ht_auto_free char *path = ht_format("/proc/self/fd/%d", place);
    ht_auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    return write_agent(target, fd);
}

static bool load_from_memory(struct loading *loading) {
    int fd = ht_remote_call_run_for_descriptor(loading->call, function_named(loading->runtime, "memfd_create"),
                                               copy_text(loading, "libheaptide.so"), MFD_CLOEXEC);
    // The loader goes by names, so this one must not be how the program would spell a descriptor of its own.
    ht_auto_free char *path = ht_format("/proc/thread-self/fd/../fd/%d", fd);
    return fd >= 0 && fill_memory_file(loading->target, fd) && load_from(loading, path);
}

// For a container without /proc. The file is there only while it is being loaded.
static bool load_from_copy(struct loading *loading, const char *folder) {
    ht_auto_close int folder_fd = ht_open_in(loading->target->root, folder, O_PATH | O_DIRECTORY);
    ht_auto_free char *path = ht_format("%s/libheaptide-%" PRIx64 ".so", folder, (uint64_t)ht_now_ns());
    ht_auto_close int fd = openat(folder_fd, basename(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    bool is_loaded = write_agent(loading->target, fd) && !fchmod(fd, 0444) && load_from(loading, path);
    if (fd >= 0)
        unlinkat(folder_fd, basename(path), 0);
    return is_loaded;
}

// Fills in the runtime's `agent`.
static bool load_agent(const struct ht_target *target, struct ht_runtime *runtime, const struct ht_remote_call *call,
                       struct ht_error *error) {
    static const char *const folders[] = {"/tmp", "/dev/shm", "/var/tmp", "/."};
    struct loading loading = {target, runtime, call};
    bool is_loaded = load_in_place(&loading) || load_from_memory(&loading);
    for (size_t i = 0; !is_loaded && i < HT_COUNT(folders); i++)
        is_loaded = load_from_copy(&loading, folders[i]);
    return is_loaded || ht_fail(error,
                                "it could not load heaptide's library (%s); it needs a free descriptor, and "
                                "/proc or a /tmp that can be written and executed",
                                *loading.loader_error ? loading.loader_error : "there is no place to load it from");
}

enum { SEARCH_SECONDS = 5, TIMEOUT_SECONDS = 15, MOST_THREADS_A_ROUND = 32 };

struct report {
    bool is_done;
    int64_t held_ns;
    struct ht_error error;
};

struct search {
    struct ht_target *target;
    const struct ht_agent_request *request;
    struct ht_runtime runtime;
    struct ht_safety_check *check;
    const char *hazard; // Of the last thread that was tried.
    size_t threads_seen;
    struct report report;
};

enum progress { GO_ON, DONE, FAILED };

static enum progress fail(struct search *search, const char *message) {
    ht_fail(&search->report.error, "%s", message);
    return FAILED;
}

#define HAS_ENDED "it ended, or started another program, meanwhile"

static enum progress send_request(struct search *search, const struct ht_remote_call *call) {
    if (!search->runtime.agent.hashes) {
        if (!load_agent(search->target, &search->runtime, call, &search->report.error))
            return FAILED;
        ht_remote_call_note_agent(call);
    }
    struct ht_attach_entry entry;
    struct ht_agent_request filled = *search->request;
    filled.settings.known_filters = ht_proc_filter_count(call->stop->tid); // They have been checked.
    filled.interrupted_stack = call->frame;
    filled.was_waiting = ht_restarted_call(&call->stop->registers) >= 0;
    uintptr_t request = ht_remote_call_copy_in(call, &filled, sizeof filled);
    if (!request ||
        !ht_remote_read(search->target->memory, ht_loaded_symbol(&search->runtime.agent, HT_ATTACH_ENTRY).start, &entry,
                        sizeof entry))
        return fail(search, "heaptide's library was not found in it after loading; try again");
    uint32_t outcome = (uint32_t)ht_remote_call_run(call, (uintptr_t)entry.handle, request, 0);
    if (outcome > HT_ATTACH_NO_CLONE && outcome != HT_ATTACH_NO_CLONE + HT_REFUSED_FOR_NOW)
        return fail(search, ht_refusal_text(outcome - HT_ATTACH_NO_CLONE));
    switch (outcome) {
    case HT_ATTACH_NO_CLONE + HT_REFUSED_FOR_NOW:
        search->hazard = "running while Python collected garbage";
        return GO_ON;
    case HT_ATTACH_DONE:
        return DONE;
    case HT_ATTACH_NOT_NOW:
        search->hazard = "inside heaptide's library";
        return GO_ON;
    case HT_ATTACH_ALREADY_RECORDING:
        return fail(search, "it is already recorded; end that recording first");
    case HT_ATTACH_ABANDONED:
        return fail(search, "heaptide gave up in it earlier, for want of memory or over a frozen thread; restart it");
    default:
        return fail(search, "it could not make heaptide's tables or reach the recorder; raise its limits on memory, "
                            "descriptors and file size, and let it use Unix sockets");
    }
}

static enum progress call_agent_on(struct search *search, struct ht_stop *stop) {
    if (!ht_seccomp_check(stop->tid, search->request, &search->report.error))
        return FAILED;
    struct ht_remote_call call;
    switch (ht_remote_call_begin(&call, stop, &search->runtime)) {
    case HT_ENTRY_MADE: {
        enum progress progress = send_request(search, &call);
        return ht_remote_call_end(&call) ? progress : fail(search, HAS_ENDED);
    }
    case HT_ENTRY_PUT_OFF:
        search->hazard = "taking signals, or at the end of its stack";
        return GO_ON;
    case HT_ENTRY_NO_MEMORY:
        return fail(search, "it cannot map any more memory; raise its limit");
    default:
        return fail(search, HAS_ENDED);
    }
}

// Whoever holds the loader's lock may be waiting for something that the stopped thread holds, such as Python's GIL.
static const char *hazard_at(struct search *search, const struct ht_stop *stop) {
    if (stop->signal || stop->is_job_stop)
        return "taking signals";
    const char *hazard = ht_safety_check_hazard(search->check, stop);
    return !hazard && ht_runtime_is_loading(&search->runtime) ? "inside the loader" : hazard;
}

static void shorten_timeout(const struct search *search, struct ht_stop *stop) {
    if (ht_is_in_libc(&search->runtime, ht_register_pc(&stop->registers)))
        ht_stop_shorten_timeout(stop);
}

static enum progress try_thread(struct search *search, int tid) {
    struct ht_stop stop;
    int failure = ht_stop_thread(&stop, tid);
    if (failure == EPERM && ht_disturbance_of(tid) != HT_DISTURBS_TOO_MUCH) {
        if (ht_target_check_state(search->target, &search->report.error))
            ht_fail(&search->report.error, "ptrace was refused, as it is if a debugger has the thread %d; otherwise %s",
                    tid, ht_permission_advice());
        return FAILED;
    }
    if (failure)
        return GO_ON;
    shorten_timeout(search, &stop); // For the stub's own way home.
    const char *hazard = hazard_at(search, &stop);
    search->hazard = hazard ? hazard : search->hazard;
    enum progress progress = hazard ? GO_ON : call_agent_on(search, &stop);
    shorten_timeout(search, &stop);
    ht_stop_release(&stop);
    int64_t held_ns = ht_now_ns() - stop.since_ns;
    search->report.held_ns = ht_max(search->report.held_ns, held_ns);
    return progress;
}

// Tries each of some threads once, those that it disturbs least first. The first thread comes last among its equals,
// since a signal to the process would rather go to it.
static enum progress try_threads(struct search *search, enum ht_disturbance most) {
    ht_auto_vector ht_ids tids = ht_proc_threads(search->target->pid);
    struct {
        int tid;
        enum ht_disturbance disturbance;
    } threads[MOST_THREADS_A_ROUND];
    size_t count = ht_min(tids.count, HT_COUNT(threads));
    for (size_t i = 0; i < count; i++) {
        threads[i].tid = (int)tids.items[tids.count - 1 - search->threads_seen++ % tids.count];
        threads[i].disturbance = ht_disturbance_of(threads[i].tid);
    }
    enum progress progress = GO_ON;
    for (enum ht_disturbance allowed = HT_DISTURBS_WAITING; allowed <= most; allowed++)
        for (size_t i = 0; i < count && progress == GO_ON; i++)
            if (threads[i].disturbance == allowed)
                progress = try_thread(search, threads[i].tid);
    return progress;
}

static enum progress try_once(struct search *search, size_t round) {
    if (!ht_target_has_same_program(search->target))
        return fail(search, HAS_ENDED);
    if (!ht_target_check_state(search->target, &search->report.error))
        return FAILED;
    if (ht_runtime_is_loading(&search->runtime)) {
        search->hazard = "inside the loader";
        return GO_ON;
    }
    search->check = search->check ? search->check : ht_safety_check_create(search->target, &search->runtime);
    // A sleeper is where it was a moment ago, and its timeout may suffer each time.
    enum ht_disturbance most = round % 64 ? HT_DISTURBS_RUNNING : HT_DISTURBS_TIMEOUT;
    return search->check ? try_threads(search, most) : GO_ON;
}

static struct report run(struct ht_target *target, const struct ht_agent_request *request) {
    struct search search = {target, request, ht_target_runtime(target),
                            .hazard = "halfway through a large write or the like, or waiting for a disk"};
    enum progress progress = GO_ON;
    int64_t deadline_ns = ht_now_ns() + SEARCH_SECONDS * HT_SECOND;
    for (size_t round = 0; progress == GO_ON && ht_now_ns() < deadline_ns; round++) {
        if (round) // The threads must get somewhere else.
            nanosleep(&(struct timespec){.tv_nsec = 50 * HT_MICROSECOND}, NULL);
        progress = try_once(&search, round);
    }
    if (progress == GO_ON)
        ht_fail(&search.report.error,
                "for %d s no thread was where it is safe to enter: the last was %s; try again "
                "when it is doing something else",
                SEARCH_SECONDS, search.hazard);
    search.report.is_done = progress == DONE;
    return search.report;
}

__attribute__((noreturn)) static void be_tracer(struct ht_target *target, const struct ht_agent_request *request,
                                                int fd) {
    setsid();
    sigset_t all_but_alarm;
    sigfillset(&all_but_alarm);
    sigdelset(&all_but_alarm, SIGALRM);
    sigprocmask(SIG_SETMASK, &all_but_alarm, NULL);
    (void)signal(SIGALRM, SIG_DFL);
    alarm(TIMEOUT_SECONDS);
    prctl(PR_SET_TIMERSLACK, HT_MICROSECOND);
    struct report report = run(target, request);
    _exit(write(fd, &report, sizeof report) != sizeof report);
}

void ht_injection_start(struct ht_injection *injection, struct ht_target *target,
                        const struct ht_agent_request *request) {
    int ends[2] = {-1, -1};
    int tracer = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (!tracer)
        be_tracer(target, request, ends[1]);
    *injection = (struct ht_injection){tracer, ends[0], tracer < 0 ? errno : 0};
    ht_close_at(&ends[1]);
}

bool ht_injection_finish(struct ht_injection *injection, int64_t *held_ns, struct ht_error *error) {
    struct report report;
    ssize_t length = TEMP_FAILURE_RETRY(read(injection->fd, &report, sizeof report));
    ht_close_at(&injection->fd);
    if (injection->start_errno)
        return ht_fail_os(error, injection->start_errno, "cannot start a process to trace it");
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(injection->tracer, &status, 0));
    if (length != sizeof report && WIFSIGNALED(status) && WTERMSIG(status) != SIGALRM)
        return ht_fail(error, "heaptide's tracer was killed by signal %d; try again", WTERMSIG(status));
    if (length != sizeof report)
        return ht_fail(error, "it did not respond for %d s; try again if it was frozen or swapped out",
                       TIMEOUT_SECONDS);
    *held_ns = report.held_ns;
    *error = report.error;
    return report.is_done;
}
