#include "top/tty.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/memory.h"

static int copy_if_terminal(int fd) {
    return fd >= 0 && isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
}

static int controlling_terminal(void) {
    ht_auto_close int fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
    return copy_if_terminal(fd);
}

bool ht_tty_open(struct ht_tty *tty, bool looks_further) {
    *tty = (struct ht_tty){.in_fd = -1, .out_fd = copy_if_terminal(STDOUT_FILENO)};
    if (tty->out_fd < 0 && looks_further)
        tty->out_fd = copy_if_terminal(STDERR_FILENO);
    if (tty->out_fd < 0 && looks_further)
        tty->out_fd = controlling_terminal();
    if (tty->out_fd < 0)
        return false;
    tty->in_fd = ht_tty_is_at(tty, STDIN_FILENO) ? copy_if_terminal(STDIN_FILENO) : controlling_terminal();
    if (!ht_tty_is_at(tty, tty->in_fd)) {
        ht_close_at(&tty->in_fd);
        tty->in_fd = copy_if_terminal(tty->out_fd);
    }
    tcgetattr(tty->out_fd, &tty->modes);
    return true;
}

void ht_tty_close(struct ht_tty *tty) {
    ht_close_at(&tty->in_fd);
    ht_close_at(&tty->out_fd);
}

// TIOCGDEV sees through /dev/tty. Some sandboxes lack it.
bool ht_tty_is_at(const struct ht_tty *tty, int fd) {
    unsigned ours = 0, theirs = 0;
    return fd >= 0 && isatty(fd) &&
           (ioctl(tty->out_fd, TIOCGDEV, &ours) || ioctl(fd, TIOCGDEV, &theirs) || ours == theirs);
}

bool ht_tty_is_ours(const struct ht_tty *tty) {
    int group = tcgetpgrp(tty->out_fd);
    return group <= 0 || group == getpgrp();
}

bool ht_tty_write(const struct ht_tty *tty, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(tty->out_fd, (const char *)bytes + done, length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){tty->out_fd, POLLOUT}, 1, -1);
        else
            return false;
    }
    return true;
}

void ht_tty_rescue(struct ht_tty *tty) {
    if (!tty->is_taken)
        return;
    tty->is_taken = false;
    ht_tty_write(tty, tty->reset_sequence, strnlen(tty->reset_sequence, sizeof tty->reset_sequence));
    tcsetattr(tty->out_fd, TCSANOW, &tty->modes);
}
