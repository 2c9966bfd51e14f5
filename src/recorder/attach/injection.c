#include "recorder/attach/injection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "recorder/attach/loading.h"
#include "recorder/attach/safe_point.h"
#include "recorder/attach/seccomp.h"
#include "recorder/tree/proc.h"

enum { SEARCH_SECONDS = 5, PATIENCE_SECONDS = 15, MOST_THREADS_A_ROUND = 32 };

struct report {
    bool is_done;
    int64_t held_ns;
    struct ht_error error;
};

struct search {
    struct ht_target *target;
    const struct ht_agent_request *order;
    struct ht_runtime runtime;
    struct ht_judge *judge;
    const char *objection; // To the last thread that was tried.
    size_t threads_seen;
    struct report report;
};

enum progress { GO_ON, DONE, FAILED };

static enum progress fail(struct search *search, const char *message) {
    ht_fail(&search->report.error, "%s", message);
    return FAILED;
}

#define HAS_ENDED "it ended, or started another program, meanwhile"

static enum progress give_order(struct search *search, const struct ht_remote_call *visit) {
    if (!search->runtime.agent.hashes) {
        if (!ht_load_agent(search->target, &search->runtime, visit, &search->report.error))
            return FAILED;
        ht_remote_call_note_agent(visit);
    }
    struct ht_attach_entry door;
    uintptr_t order = ht_remote_call_copy_in(visit, search->order, sizeof *search->order);
    if (!order || !ht_memory_read(search->target->memory,
                                  ht_loaded_symbol(&search->runtime.agent, HT_ATTACH_ENTRY).start, &door, sizeof door))
        return fail(search, "heaptide's library was not found in it after loading; try again");
    switch ((uint32_t)ht_remote_call_run(visit, (uintptr_t)door.obey, order, 0)) {
    case HT_ATTACH_DONE:
        return DONE;
    case HT_ATTACH_NOT_NOW:
        search->objection = "inside heaptide's library";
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

static enum progress borrow(struct search *search, struct ht_stop *stop) {
    if (!ht_seccomp_check(stop->tid, search->order->settings.cpu_rate, &search->report.error))
        return FAILED;
    struct ht_remote_call visit;
    switch (ht_remote_call_begin(&visit, stop, &search->runtime)) {
    case HT_ENTRY_MADE: {
        enum progress progress = give_order(search, &visit);
        return ht_remote_call_end(&visit) ? progress : fail(search, HAS_ENDED);
    }
    case HT_ENTRY_PUT_OFF:
        search->objection = "taking signals, or at the end of its stack";
        return GO_ON;
    case HT_ENTRY_NO_MEMORY:
        return fail(search, "it cannot map any more memory; raise its limit");
    default:
        return fail(search, HAS_ENDED);
    }
}

// Whoever holds the loader's lock may be waiting for something that the stopped thread holds, such as Python's GIL.
static const char *objection_to(struct search *search, const struct ht_stop *stop) {
    if (stop->signal || stop->is_job_stop)
        return "taking signals";
    const char *objection = ht_judge_objection(search->judge, stop);
    return !objection && ht_runtime_is_loading(&search->runtime) ? "inside the loader" : objection;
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
    const char *objection = objection_to(search, &stop);
    search->objection = objection ? objection : search->objection;
    enum progress progress = objection ? GO_ON : borrow(search, &stop);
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
        search->objection = "inside the loader";
        return GO_ON;
    }
    search->judge = search->judge ? search->judge : ht_judge_create(search->target, &search->runtime);
    // A sleeper is where it was a moment ago, and its timeout may suffer each time.
    enum ht_disturbance most = round % 64 ? HT_DISTURBS_RUNNING : HT_DISTURBS_TIMEOUT;
    return search->judge ? try_threads(search, most) : GO_ON;
}

static struct report run(struct ht_target *target, const struct ht_agent_request *order) {
    struct search search = {target, order, ht_target_runtime(target),
                            .objection = "halfway through a large write or the like, or waiting for a disk"};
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
                SEARCH_SECONDS, search.objection);
    search.report.is_done = progress == DONE;
    return search.report;
}

__attribute__((noreturn)) static void be_tracer(struct ht_target *target, const struct ht_agent_request *order,
                                                int fd) {
    setsid();
    sigset_t all_but_alarm;
    sigfillset(&all_but_alarm);
    sigdelset(&all_but_alarm, SIGALRM);
    sigprocmask(SIG_SETMASK, &all_but_alarm, NULL);
    (void)signal(SIGALRM, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    prctl(PR_SET_TIMERSLACK, HT_MICROSECOND);
    struct report report = run(target, order);
    _exit(write(fd, &report, sizeof report) != sizeof report);
}

void ht_injection_start(struct ht_injection *errand, struct ht_target *target, const struct ht_agent_request *order) {
    int ends[2] = {-1, -1};
    int tracer = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (!tracer)
        be_tracer(target, order, ends[1]);
    *errand = (struct ht_injection){tracer, ends[0], tracer < 0 ? errno : 0};
    ht_close_at(&ends[1]);
}

bool ht_injection_finish(struct ht_injection *errand, int64_t *held_ns, struct ht_error *error) {
    struct report report;
    ssize_t length = TEMP_FAILURE_RETRY(read(errand->fd, &report, sizeof report));
    ht_close_at(&errand->fd);
    if (errand->start_errno)
        return ht_fail_os(error, errand->start_errno, "cannot start a process to trace it");
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(errand->tracer, &status, 0));
    if (length != sizeof report && WIFSIGNALED(status) && WTERMSIG(status) != SIGALRM)
        return ht_fail(error, "heaptide's tracer was killed by signal %d; try again", WTERMSIG(status));
    if (length != sizeof report)
        return ht_fail(error, "it did not respond for %d s; try again if it was frozen or swapped out",
                       PATIENCE_SECONDS);
    *held_ns = report.held_ns;
    *error = report.error;
    return report.is_done;
}
