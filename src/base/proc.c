#include "base/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/file.h"

static bool shows_our_namespace(void) {
    static enum { UNKNOWN, OURS, OTHER } proc;
    if (proc == UNKNOWN) {
        char link[32] = "";
        const char *digits = link;
        bool is_ours =
            readlink("/proc/self", link, sizeof link - 1) > 0 && (int)ht_scan_number(&digits, 10) == getpid();
        proc = is_ours ? OURS : OTHER;
    }
    return proc == OURS;
}

struct ht_proc_path ht_proc_path(int pid, const char *name) {
    struct ht_proc_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int ht_proc_open(int pid, const char *name) {
    return shows_our_namespace() ? open(ht_proc_path(pid, name).text, O_RDONLY | O_CLOEXEC) : -1;
}

size_t ht_proc_read(int pid, const char *name, char *text, size_t capacity) {
    *text = '\0';
    return shows_our_namespace() ? ht_read_text_at(AT_FDCWD, ht_proc_path(pid, name).text, text, capacity) : 0;
}

ht_buffer ht_proc_contents(int pid, const char *name) {
    ht_auto_close int fd = ht_proc_open(pid, name);
    ht_buffer text = {0};
    ht_read_up_to(fd, &text, 64 * HT_MIB);
    ht_vector_push(&text, 0);
    return text;
}

uint64_t ht_proc_status_number(int pid, const char *label) {
    ht_auto_vector ht_buffer status = ht_proc_contents(pid, "status");
    return ht_labelled_number((const char *)status.items, label);
}

int ht_innermost_pid(const char *status, int pid) {
    const char *next = strstr(status, "\nNSpid:");
    for (next = next ? next + strlen("\nNSpid:") : ""; *next++ == '\t';)
        pid = (int)ht_scan_number(&next, 10);
    return pid;
}

bool ht_proc_status(int pid, struct ht_proc_status *status) {
    char text[8192];
    size_t length = ht_proc_read(pid, "status", text, sizeof text);
    *status = (struct ht_proc_status){.process = (int)ht_labelled_number(text, "\nTgid:"),
                                      .parent = (int)ht_labelled_number(text, "\nPPid:"),
                                      .resident_bytes = (int64_t)(ht_labelled_number(text, "\nVmRSS:") * HT_KIB),
                                      .peak_resident_bytes = (int64_t)(ht_labelled_number(text, "\nVmHWM:") * HT_KIB)};
    status->peak_resident_bytes = ht_max(status->peak_resident_bytes, status->resident_bytes); // gVisor keeps no peak.
    status->private_bytes =
        (int64_t)((ht_labelled_number(text, "\nRssAnon:") + ht_labelled_number(text, "\nVmSwap:")) * HT_KIB);
    status->mapped_bytes =
        (int64_t)((ht_labelled_number(text, "\nRssFile:") + ht_labelled_number(text, "\nRssShmem:")) * HT_KIB);
    return length;
}

struct ht_proc_stat ht_proc_stat(int pid) {
    struct ht_proc_stat stat;
    ht_proc_read(pid, "stat", stat.text, sizeof stat.text);
    return stat;
}

bool ht_proc_links_differ(int pid, int other_pid, const char *link) {
    struct stat status, other;
    return !stat(ht_proc_path(pid, link).text, &status) && !stat(ht_proc_path(other_pid, link).text, &other) &&
           !ht_is_same_file(&status, &other);
}

bool ht_proc_is_plain_fork(int pid) {
    enum { FORKED_WITHOUT_EXEC_FLAG = 0x40 };
    return ht_proc_stat_number(pid, HT_STAT_FLAGS) & FORKED_WITHOUT_EXEC_FLAG;
}

int64_t ht_start_unix_ns(uint64_t start_ticks) {
    return ht_clock_ns(CLOCK_REALTIME) - ht_clock_ns(CLOCK_BOOTTIME) +
           (int64_t)start_ticks * (HT_SECOND / sysconf(_SC_CLK_TCK));
}

// The process whose code a forked worker runs, or 0. A daemon's parent is another program.
static int forked_from(int pid) {
    int parent = (int)ht_proc_stat_number(pid, HT_STAT_PARENT);
    bool is_copy = ht_proc_is_plain_fork(pid) && !access(ht_proc_path(parent, "exe").text, F_OK) &&
                   !ht_proc_links_differ(pid, parent, "exe");
    return is_copy ? parent : 0;
}

int64_t ht_proc_load_time(int pid, int64_t fallback_ns) {
    uint64_t start_ticks = 0;
    for (; pid; pid = forked_from(pid)) {
        uint64_t ticks = ht_proc_stat_number(pid, HT_STAT_START_TIME);
        start_ticks = ticks ? ticks : start_ticks;
    }
    // The kernel rounds down, and a script may have been written just before its process started.
    return start_ticks ? ht_start_unix_ns(start_ticks + 1) : fallback_ns;
}

// The text is "running", or "-1 SP PC" outside a system call, or the call's number and six arguments before "SP PC".
struct ht_blocked_call ht_blocked_call_parse(const char *text) {
    const char *next = text;
    uint64_t number = ht_scan_number(&next, 10), words[8] = {0};
    struct ht_blocked_call call = {.number = next == text ? -1 : (long)number};
    for (size_t i = call.number < 0 ? 6 : 0; i < HT_COUNT(words) && strstr(next, "0x"); i++) {
        next = strstr(next, "0x") + strlen("0x");
        words[i] = ht_scan_number(&next, 16);
    }
    memcpy(call.arguments, words, sizeof call.arguments);
    call.sp = words[6];
    call.pc = words[7];
    return call;
}

size_t ht_proc_thread_count(int pid) {
    struct stat status;
    return stat(ht_proc_path(pid, "task").text, &status) == 0 && status.st_nlink > 2 ? status.st_nlink - 2 : 0;
}

static ht_ids ids_in(const char *path) {
    ht_ids ids = {0};
    DIR *folder = opendir(path);
    if (!folder)
        return ids;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *digits = entry->d_name;
        uint32_t id = (uint32_t)ht_scan_number(&digits, 10);
        if (id)
            ht_vector_push(&ids, id);
    }
    closedir(folder);
    return ids;
}

ht_ids ht_proc_threads(int pid) {
    return ids_in(ht_proc_path(pid, "task").text);
}

ht_ids ht_proc_processes(void) {
    return ids_in("/proc");
}

bool ht_proc_is_exiting(int pid) {
    enum { EXITING_FLAG = 4 };
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return ht_stat_number(stat.text, HT_STAT_FLAGS) & EXITING_FLAG &&
           (ht_stat_state(stat.text) != 'Z' || ht_stat_number(stat.text, HT_STAT_THREADS) > 1 ||
            ht_stat_number(stat.text, HT_STAT_PARENT) == (uint64_t)getpid());
}

int64_t ht_proc_resident_bytes(int pid) {
    char text[128];
    ht_proc_read(pid, "statm", text, sizeof text);
    return (int64_t)ht_labelled_number(text, " ") * sysconf(_SC_PAGESIZE);
}

int64_t ht_proc_proportional_bytes(int pid) {
    char text[512];
    ht_proc_read(pid, "smaps_rollup", text, sizeof text);
    return (int64_t)(ht_labelled_number(text, "\nPss:") * HT_KIB);
}

int64_t ht_proc_others_anonymous_bytes(int pid) {
    char text[2048];
    ht_proc_read(pid, "smaps_rollup", text, sizeof text);
    uint64_t all = ht_labelled_number(text, "\nAnonymous:"), own = ht_labelled_number(text, "\nPss_Anon:");
    return own && own < all ? (int64_t)((all - own) * HT_KIB) : 0;
}

int64_t ht_proc_share_of_shared_bytes(int pid) {
    char text[1024];
    ht_proc_read(pid, "smaps_rollup", text, sizeof text);
    uint64_t own = ht_labelled_number(text, "\nPrivate_Clean:") + ht_labelled_number(text, "\nPrivate_Dirty:");
    return ht_max((int64_t)((ht_labelled_number(text, "\nPss:") - own) * HT_KIB), 0);
}

int64_t ht_proc_page_faults(int pid) {
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return (int64_t)(ht_stat_number(stat.text, HT_STAT_MINOR_FAULTS) + ht_stat_number(stat.text, HT_STAT_MAJOR_FAULTS));
}

int64_t ht_proc_cpu_ns(int pid) {
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used) ? 0 : ht_timespec_ns(used);
}

static int last_number_in(const char *path) {
    char text[128];
    ht_read_text_at(AT_FDCWD, path, text, sizeof text);
    const char *space = strrchr(text, ' '), *digits = space ? space + 1 : text;
    return (int)ht_scan_number(&digits, 10);
}

static void *tell_own_tid(void *tid) {
    *(int *)tid = (int)syscall(SYS_gettid);
    return NULL;
}

int ht_proc_newest_pid(void) {
    int newest = last_number_in("/proc/loadavg");
    // gVisor gives 0. A new thread has the newest id.
    pthread_t thread;
    if (!newest && shows_our_namespace() && !pthread_create(&thread, NULL, tell_own_tid, &newest))
        pthread_join(thread, NULL);
    return newest;
}

int ht_proc_pid_limit(void) {
    return last_number_in("/proc/sys/kernel/pid_max");
}

int ht_proc_ptrace_scope(void) {
    return last_number_in("/proc/sys/kernel/yama/ptrace_scope");
}

static const char *next_field(const char *text) {
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

// "start-end permissions offset device inode name"
struct ht_mapping ht_mapping_parse(const char *line) {
    struct ht_mapping mapping = {.start = ht_scan_number(&line, 16)};
    line += *line == '-';
    mapping.end = ht_scan_number(&line, 16);
    line = next_field(line);
    size_t letters = strcspn(line, " ");
    mapping.is_accessible = strspn(line, "-") < strlen("rwx");
    mapping.is_code = memchr(line, 'x', letters);
    mapping.is_shared = memchr(line, 's', letters);
    line = next_field(line);
    mapping.offset = ht_scan_number(&line, 16);
    line = next_field(line);
    mapping.device = ht_scan_number(&line, 16) << 32;
    line += *line == ':';
    mapping.device |= ht_scan_number(&line, 16);
    line = next_field(line);
    mapping.inode = ht_scan_number(&line, 10);
    mapping.name = next_field(line);
    return mapping;
}

uint64_t ht_proc_filter_count(int tid) {
    char status[8192];
    ht_proc_read(tid, "status", status, sizeof status);
    return ht_seccomp_filter_count(status);
}

bool ht_proc_has_memory(int pid) {
    char sizes[32];
    return ht_proc_read(pid, "statm", sizes, sizeof sizes) && *sizes != '0';
}
