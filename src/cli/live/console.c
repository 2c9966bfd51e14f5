#include "cli/live/console.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "cli/live/live.h"
#include "cli/live/pty_relay.h"

enum { SUSPEND_TIMEOUT_MS = 3000 };

// Like the real terminal, except that it leaves the output's bytes for that one to process.
static bool open_pseudo_terminal(const struct ht_tty *tty, int *master_fd, int *slave_fd, struct ht_error *error) {
    char name[64];
    *master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (*master_fd >= 0 && !grantpt(*master_fd) && !unlockpt(*master_fd) && !ptsname_r(*master_fd, name, sizeof name))
        *slave_fd = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*slave_fd < 0) {
        ht_fail_os(error, errno, "--live cannot make a pseudo-terminal for the program");
        return false;
    }
    struct termios modes = tty->modes;
    // In a background job, the real terminal's modes are those of the shell's line editor.
    if (!ht_tty_is_ours(tty))
        tcgetattr(*slave_fd, &modes);
    modes.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(*slave_fd, TCSANOW, &modes);
    struct winsize size;
    if (!ioctl(tty->out_fd, TIOCGWINSZ, &size))
        ioctl(*slave_fd, TIOCSWINSZ, &size);
    return true;
}

static bool start_relay(struct ht_console *console, int master_fd, int slave_fd, struct ht_error *error) {
    struct ht_console_shared *shared = console->shared;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return ht_fail_os(error, errno, "cannot start the live view");
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    // A fork without SIGCHLD, which waiting for the run's own processes does not see.
    long relay = syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (!relay) {
        bool has_input = ht_tty_is_at(&shared->tty, STDIN_FILENO);
        close(ends[0]);
        close(slave_fd);
        dup2(shared->tty.out_fd, STDERR_FILENO);
        ht_drop_inherited_fds();
        ht_relay_console(shared, ends[1], master_fd, has_input);
    }
    ht_fail_os(error, relay < 0 ? errno : EPIPE, "cannot start the live view");
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    close(ends[1]);
    console->requests_fd = ends[0];
    if (recv(ends[0], &(char){0}, 1, 0) == 1)
        return true;
    *error = *shared->error.message ? shared->error : *error;
    return false;
}

static void replace_standard_fds(struct ht_console *console, int slave_fd) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (!ht_tty_is_at(&console->shared->tty, fd))
            continue;
        if (fd == STDERR_FILENO)
            console->error_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        dup2(slave_fd, fd);
    }
}

bool ht_console_open(struct ht_console *console, struct ht_error *error) {
    *console = (struct ht_console){.requests_fd = -1, .error_fd = -1};
    ht_reserve_standard_fds();
    console->shared = mmap(NULL, sizeof *console->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (console->shared == MAP_FAILED)
        return ht_fail_os(error, errno, "cannot start the live view");
    ht_auto_close int master_fd = -1, slave_fd = -1;
    struct ht_tty *tty = &console->shared->tty;
    if (!ht_tty_open(tty, true))
        return ht_fail(error, HT_LIVE_WITHOUT_TERMINAL);
    bool is_open =
        open_pseudo_terminal(tty, &master_fd, &slave_fd, error) && start_relay(console, master_fd, slave_fd, error);
    if (is_open)
        replace_standard_fds(console, slave_fd);
    // The numbers in the shared copy are the relay's too.
    struct ht_tty own = *tty;
    ht_tty_close(&own);
    return is_open;
}

void ht_console_begin(void *context, const char *path) {
    struct ht_console *console = context;
    snprintf(console->shared->path, sizeof console->shared->path, "%s", path ? path : "");
    ht_send_top_request(console->requests_fd, HT_TOP_BEGIN, 0);
}

void ht_console_suspend(void *console) {
    ht_send_top_request(((struct ht_console *)console)->requests_fd, HT_TOP_SUSPEND, SUSPEND_TIMEOUT_MS);
}

void ht_console_resume(void *console) {
    ht_send_top_request(((struct ht_console *)console)->requests_fd, HT_TOP_RESUME, 0);
}

void ht_console_close(struct ht_console *console) {
    if (console->error_fd >= 0)
        dup2(console->error_fd, STDERR_FILENO);
    ht_close_at(&console->error_fd);
    ht_send_top_request(console->requests_fd, HT_TOP_END, -1);
    ht_close_at(&console->requests_fd);
    munmap(console->shared, sizeof *console->shared);
}
