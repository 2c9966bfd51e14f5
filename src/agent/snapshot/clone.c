#include "agent/snapshot/clone.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/core/clock.h"
#include "agent/core/pages.h"
#include "agent/core/recorder_link.h"
#include "agent/loader/next.h"
#include "agent/snapshot/plan.h"
#include "agent/snapshot/threads.h"
#include "agent/store/peak.h"

// Under ht_agent.clone_lock. A forked child inherits the ids, which are then those of no child of its own.
static int children[8];

bool ht_adopts_orphans(void) {
    int is_subreaper = 0;
    ht_syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || ht_agent.pid == 1;
}

int64_t ht_own_private_bytes(void) {
    char sizes[128];
    ht_read_small_file("/proc/thread-self/statm", sizes, sizeof sizes);
    const char *resident = sizes + strcspn(sizes, " ");
    uint64_t shared_pages = *resident ? ht_labelled_number(resident + 1, " ") : 0;
    return (int64_t)((ht_labelled_number(resident, " ") - shared_pages) * ht_page_size());
}

// Returns how many have yet to end.
static size_t reap_ended(void) {
    size_t left = 0;
    for (size_t i = 0; i < HT_COUNT(children); i++) {
        if (children[i] && ht_syscall(SYS_wait4, children[i], NULL, (unsigned)__WCLONE | WNOHANG, NULL))
            children[i] = 0;
        left += children[i] != 0;
    }
    return left;
}

static bool reap_unless_locked(bool kills) {
    if (ht_exchange(ht_agent.clone_lock, true))
        return false;
    size_t left = reap_ended();
    for (size_t i = 0; kills && i < HT_COUNT(children); i++)
        if (children[i])
            ht_syscall(SYS_kill, children[i], SIGKILL);
    ht_release(ht_agent.clone_lock, false);
    return !left;
}

bool ht_clones_reap_ended(void) {
    return reap_unless_locked(false);
}

void ht_clones_await(void) {
    enum { NAPS_UNTIL_KILLING = 60000, MOST_NAPS = NAPS_UNTIL_KILLING + 1000 };
    for (unsigned naps = 0; naps < MOST_NAPS && !reap_unless_locked(naps >= NAPS_UNTIL_KILLING); naps++)
        ht_nap(1000);
}

// From here to `help`, everything runs in the helper while the program's thread waits.

static void lift_limit(int resource) {
    struct rlimit limit;
    if (!ht_syscall(SYS_prlimit64, 0, resource, NULL, &limit))
        ht_syscall(SYS_prlimit64, 0, resource, &((struct rlimit){limit.rlim_max, limit.rlim_max}), NULL);
}

static void leave_the_program(const struct ht_clone_plan *plan) {
    ht_close_all_descriptors(plan->descriptor_limit);
    ht_syscall(SYS_setsid);
    ht_syscall(SYS_prctl, PR_SET_NAME, "heaptide-walk");
    ht_syscall(SYS_prlimit64, 0, RLIMIT_CORE, &((struct rlimit){0, 0}), NULL);
    lift_limit(RLIMIT_AS);
    lift_limit(RLIMIT_DATA);
    lift_limit(RLIMIT_FSIZE);
}

static long write_at(long fd, const char *bytes, uint64_t size, uint64_t offset) {
    for (uint64_t at = 0; at < size;) {
        long written = ht_syscall(SYS_pwrite64, fd, bytes + at, size - at, offset + at);
        if (written < 0)
            return written;
        at += (uint64_t)written;
    }
    return 0;
}

// The ledger itself stays out of the clone, whose mapping of it would tell the recorder that the process lives on. A
// row's key and its stack never change, so a copy that is made after the clone has all that the clone's tables name.
static long fill_file(struct ht_clone_plan *plan) {
    struct ht_snapshot_header *header = &plan->header;
    long result = 0;
    if (plan->walk.has_blocks) {
        uint64_t start = ht_ledger_first_record(), end = ht_acquire(ht_ledger.header->used_bytes);
        header->records_offset = start;
        header->records_end = end = ht_max(start, end);
        result = write_at(plan->file, ht_acquire(ht_ledger.base) + start, end - start, start);
    }
    header->graph_offset = ht_round_up(ht_max(header->records_end, sizeof *header), ht_page_size());
    header->pause_ns = ht_precise_now_ns() - header->time_ns;
    return result ? result : write_at(plan->file, (const char *)header, sizeof *header, 0);
}

static long fork_and_greet(struct ht_clone_plan *plan) {
    plan->connection = ht_recorder_connect(&plan->request.settings);
    if (plan->connection < 0)
        return plan->connection;
    plan->file = ht_syscall(SYS_memfd_create, "heaptide-snapshot", MFD_ALLOW_SEALING);
    if (plan->file < 0)
        return plan->file;
    long pid = ht_syscall(SYS_clone, CLONE_UNTRACED | (plan->header.stays_child ? CLONE_PARENT : 0));
    if (!pid)
        ht_clone_main(plan);
    if (pid < 0)
        return pid;
    plan->header.clone_pid = (int32_t)pid;
    long result = fill_file(plan);
    struct ht_greeting greeting = {.request = HT_REQUEST_SNAPSHOT, .ledger_id = ht_sent_ledger_id};
    if (!result && !ht_recorder_greet(&plan->request.settings, plan->connection, &greeting, (int)plan->file))
        result = -ECONNREFUSED;
    if (result)
        ht_syscall(SYS_shutdown, plan->connection, SHUT_RDWR);
    return result;
}

static int help(void *context) {
    struct ht_clone_plan *plan = context;
    leave_the_program(plan);
    plan->failure = (int)-fork_and_greet(plan);
    return 0;
}

static int run_helper(struct ht_clone_plan *plan) {
    int saved_errno = errno;
    plan->failure = EINTR; // Unless the helper lives to say otherwise.
    int helper =
        HT_NEXT(clone)(help, plan->stacks + HT_CLONE_STACKS_BYTES, CLONE_VM | CLONE_VFORK | CLONE_UNTRACED, plan);
    int failure = helper < 0 ? errno : plan->failure;
    errno = saved_errno;
    if (helper > 0)
        ht_syscall(SYS_wait4, helper, NULL, (unsigned)__WCLONE, NULL);
    return failure;
}

// A container's first process is often the program's master, and else often one that reaps nothing.
static bool must_stay_child(bool is_inside) {
    return ht_adopts_orphans() || ht_syscall(SYS_getppid) == 1 ||
           (is_inside && ht_load(ht_ledger.header->snapshots.tree_adopts_orphans));
}

// A filter that the recorder does not know of could kill the program for the attempt.
static bool has_unknown_filter(struct ht_clone_plan *plan) {
    ht_read_small_file("/proc/thread-self/status", plan->text, sizeof plan->text);
    plan->header.resident_bytes = (int64_t)(ht_labelled_number(plan->text, "\nVmRSS:") * HT_KIB);
    plan->descriptor_limit = (int)ht_labelled_number(plan->text, "\nFDSize:");
    uint64_t filters = *plan->text ? ht_seccomp_filter_count(plan->text) : ht_syscall(SYS_prctl, PR_GET_SECCOMP) > 0;
    return filters > plan->request.settings.known_filters;
}

// After unshare, the helper would be the new namespace's first process, and its exit the end of that namespace.
static bool has_namespace_for_children(void) {
    char own[32] = "", childrens[32] = "";
    ht_syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid", own, sizeof own);
    long length =
        ht_syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", childrens, sizeof childrens);
    // The link leads nowhere until the namespace has a process. gVisor has no such link.
    if (length < 0)
        return *own && !ht_syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", &(struct stat){0},
                                   AT_SYMLINK_NOFOLLOW);
    return memcmp(own, childrens, sizeof own) != 0;
}

static void describe(struct ht_clone_plan *plan, bool is_inside) {
    struct ht_snapshot_header *header = &plan->header;
    bool counts_all = is_inside && ht_agent.level > HT_LEVEL_SAMPLE;
    plan->walk.has_blocks = is_inside && ht_agent.level && !ht_settings.skips_memory;
    plan->walk.knows_all_blocks = counts_all && !ht_ledger.header->may_have_earlier_blocks &&
                                  !(ht_load(ht_ledger.header->notes) & HT_NOTE_OWN_MALLOC);
    header->cause = plan->request.cause;
    header->request_id = plan->request.id;
    header->stays_child = must_stay_child(is_inside);
    header->heap_bytes = counts_all ? ht_load(ht_peak.total) : 0;
    header->heap_blocks = counts_all ? ht_load(ht_peak.total_blocks) / HT_ONE_BLOCK : 0;
    header->earlier_bytes = counts_all ? plan->request.earlier_bytes : ht_own_private_bytes();
    memcpy(plan->agent, &ht_agent, sizeof plan->agent);
}

static int carry_out(struct ht_clone_plan *plan, bool is_inside) {
    if (has_unknown_filter(plan))
        return HT_REFUSED_SANDBOXED;
    if (has_namespace_for_children())
        return HT_REFUSED_NAMESPACE;
    if (reap_ended() == HT_COUNT(children))
        return EAGAIN;
    describe(plan, is_inside);
    ht_note_threads(plan);
    if (is_inside)
        ht_pages_lend(true);
    int failure = run_helper(plan);
    if (is_inside)
        ht_pages_lend(false);
    ht_check_threads(plan);
    ht_release(plan->is_complete, true);
    size_t free_place = 0;
    while (children[free_place])
        free_place++;
    children[free_place] = plan->header.stays_child ? plan->header.clone_pid : 0;
    return failure;
}

static HT_NOINLINE int clone_below_registers(const struct ht_snapshot_request *request, bool is_inside) {
    int64_t began_ns = ht_precise_now_ns();
    long address = ht_syscall(SYS_mmap, NULL, sizeof(struct ht_clone_plan), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return (int)-address;
    struct ht_clone_plan *plan = (struct ht_clone_plan *)address;
    char *stacks = ht_pages_map_scratch(HT_CLONE_STACKS_BYTES);
    plan->request = *request;
    plan->header.time_ns = began_ns;
    plan->stacks = stacks;
    plan->threads[0].registers = ht_registers_of_caller(HT_CALLER());
    int failure = stacks ? carry_out(plan, is_inside) : ENOMEM;
    ht_pages_unmap_scratch(stacks, HT_CLONE_STACKS_BYTES);
    ht_syscall(SYS_munmap, plan, sizeof *plan);
    return failure;
}

HT_NOINLINE int ht_clone_for_snapshot(const struct ht_snapshot_request *request, bool is_inside) {
    __builtin_unwind_init(); // Puts every register that the program may have a pointer in on the stack.
    if (ht_load(ht_is_sandboxed))
        return HT_REFUSED_SANDBOXED;
    // No handler may run in the helper or the clone, nor leave this function by a jump.
    uint64_t mask;
    ht_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, &mask, sizeof mask);
    // Acquire and release, so that each holder finds `children` as the last one left them.
    int failure = EBUSY;
    for (unsigned naps = 0; failure == EBUSY && naps < 1000; naps++) {
        if (ht_exchange(ht_agent.clone_lock, true)) {
            ht_nap(1000);
            continue;
        }
        failure = clone_below_registers(request, is_inside);
        ht_release(ht_agent.clone_lock, false);
    }
    ht_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return failure;
}
