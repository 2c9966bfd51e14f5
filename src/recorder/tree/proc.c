#include "recorder/tree/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"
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

struct path {
    char text[64];
};

static struct path path_of(int pid, const char *name) {
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int ht_proc_open(int pid, const char *name) {
    return shows_our_namespace() ? open(path_of(pid, name).text, O_RDONLY | O_CLOEXEC) : -1;
}

size_t ht_proc_read(int pid, const char *name, char *text, size_t capacity) {
    *text = '\0';
    return shows_our_namespace() ? ht_read_text_at(AT_FDCWD, path_of(pid, name).text, text, capacity) : 0;
}

bool ht_proc_status(int pid, struct ht_proc_status *status) {
    char text[8192];
    size_t length = ht_proc_read(pid, "status", text, sizeof text);
    *status = (struct ht_proc_status){.process = (int)ht_labelled_number(text, "\nTgid:"),
                                      .parent = (int)ht_labelled_number(text, "\nPPid:"),
                                      .resident_bytes = (int64_t)(ht_labelled_number(text, "\nVmRSS:") * HT_KIB),
                                      .peak_resident_bytes = (int64_t)(ht_labelled_number(text, "\nVmHWM:") * HT_KIB)};
    status->private_bytes =
        (int64_t)((ht_labelled_number(text, "\nRssAnon:") + ht_labelled_number(text, "\nVmSwap:")) * HT_KIB);
    return length;
}

struct ht_proc_stat ht_proc_stat(int pid) {
    struct ht_proc_stat stat;
    ht_proc_read(pid, "stat", stat.text, sizeof stat.text);
    return stat;
}

size_t ht_proc_thread_count(int pid) {
    struct stat status;
    return stat(path_of(pid, "task").text, &status) == 0 && status.st_nlink > 2 ? status.st_nlink - 2 : 0;
}

ht_ids ht_proc_threads(int pid) {
    ht_ids tids = {0};
    DIR *folder = opendir(path_of(pid, "task").text);
    if (!folder)
        return tids;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *digits = entry->d_name;
        if (*digits != '.')
            ht_vector_push(&tids, (uint32_t)ht_scan_number(&digits, 10));
    }
    closedir(folder);
    return tids;
}

bool ht_proc_is_exiting(int pid) {
    enum { EXITING_FLAG = 4 };
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return ht_stat_number(stat.text, HT_STAT_FLAGS) & EXITING_FLAG &&
           (ht_stat_state(stat.text) != 'Z' || ht_stat_number(stat.text, HT_STAT_THREADS) > 1 ||
            ht_stat_number(stat.text, HT_STAT_PARENT) == (uint64_t)getpid());
}

int64_t ht_proc_proportional_bytes(int pid) {
    char text[512];
    ht_proc_read(pid, "smaps_rollup", text, sizeof text);
    return (int64_t)(ht_labelled_number(text, "\nPss:") * HT_KIB);
}

int64_t ht_proc_page_faults(int pid) {
    struct ht_proc_stat stat = ht_proc_stat(pid);
    return (int64_t)(ht_stat_number(stat.text, HT_STAT_MINOR_FAULTS) + ht_stat_number(stat.text, HT_STAT_MAJOR_FAULTS));
}

int64_t ht_proc_cpu_ns(int pid) {
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used) ? 0 : used.tv_sec * HT_SECOND + used.tv_nsec;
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
