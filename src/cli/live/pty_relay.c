#include "cli/live/pty_relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/signals.h"
#include "base/text.h"
#include "top/top.h"

enum { LOOK_EVERY_MS = 100, VIEW_PATIENCE_MS = 2000, MOST_LAST_READS = 256 };

struct keeper {
    struct ht_console_shared *shared;
    int recorder_fd, view_fd, master_fd, signal_fd;
    int view;          // Its pid; 0 once it has gone.
    bool has_input;    // The program's input is the pseudo-terminal, and the run is not over.
    bool has_writers;  // Someone still has the pseudo-terminal open.
    bool is_suspended; // The shell has the terminal.
    bool takes_keys;   // The terminal's modes are ours.
    char keys[256];    // Typed, but not yet taken by the pseudo-terminal.
    size_t key_count;
};

void ht_give_order(int fd, char order, int patience_ms) {
    if (fd < 0 || send(fd, &order, 1, MSG_NOSIGNAL) != 1)
        return;
    // An earlier order's answer may have come too late.
    for (char answer = 0; answer != order;)
        if (poll(&(struct pollfd){fd, POLLIN}, 1, patience_ms) <= 0 || recv(fd, &answer, 1, 0) != 1)
            return;
}

static void tell(const struct ht_tty *tty, const char *words) {
    ht_auto_free char *printable = ht_text_printable(words);
    ht_auto_free char *line = ht_format("heaptide: %s\n", printable);
    ht_tty_write(tty, line, strlen(line));
}

__attribute__((noreturn)) static void be_view(struct ht_console_shared *shared, const struct ht_top_program *program) {
    struct ht_canvas canvas;
    char order = 0;
    int fd = program->orders_fd, ending_signal;
    if (!ht_canvas_init(&canvas, &shared->tty, &shared->error) || send(fd, &order, 1, MSG_NOSIGNAL) != 1 ||
        recv(fd, &order, 1, 0) != 1)
        _exit(EXIT_FAILURE);
    struct ht_top_options options = {shared->path, .program = program};
    struct ht_error error;
    if (!ht_top_show(&canvas, &options, &ending_signal, &error))
        tell(&shared->tty, error.message);
    else if (!poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0))
        tell(&shared->tty, "the view is closed, and the program goes on being recorded; Ctrl-C interrupts it");
    _exit(0);
}

static bool start_view(struct keeper *keeper) {
    int ends[2];
    keeper->view = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (keeper->view < 0)
        return ht_fail_os(&keeper->shared->error, errno, "cannot start the live view");
    if (!keeper->view) {
        prctl(PR_SET_NAME, "heaptide-top");
        close(ends[0]);
        close(keeper->recorder_fd);
        be_view(keeper->shared, &(struct ht_top_program){ends[1], keeper->has_input ? keeper->master_fd : -1,
                                                         &keeper->shared->backlog});
    }
    close(ends[1]);
    keeper->view_fd = ends[0];
    char ready;
    return recv(keeper->view_fd, &ready, 1, 0) == 1;
}

// It may be in the midst of a long computation or a long write, or have been stopped.
static void end_view(struct keeper *keeper) {
    if (keeper->view_fd < 0)
        return;
    shutdown(keeper->view_fd, SHUT_WR);
    while (!poll(&(struct pollfd){keeper->view_fd, POLLRDHUP}, 1, LOOK_EVERY_MS))
        kill(keeper->view, SIGCONT);
    waitpid(keeper->view, NULL, 0);
    keeper->view = 0;
    ht_close_at(&keeper->view_fd);
    ht_tty_rescue(&keeper->shared->tty);
}

// The pseudo-terminal edits and echoes lines, or not, as the program has set it. The real one only makes signals.
static void take_keys(struct keeper *keeper, bool is_wanted) {
    struct ht_tty *tty = &keeper->shared->tty;
    if (is_wanted == keeper->takes_keys)
        return;
    keeper->takes_keys = is_wanted;
    if (is_wanted)
        tcgetattr(tty->in_fd, &tty->modes);
    struct termios modes = tty->modes;
    if (is_wanted) {
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ECHONL | IEXTEN);
        modes.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR);
        modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
    }
    tcsetattr(tty->in_fd, TCSANOW, &modes);
}

static void relay_keys(struct keeper *keeper, short events) {
    if (events && !keeper->key_count) {
        ssize_t got = read(keeper->shared->tty.in_fd, keeper->keys, sizeof keeper->keys);
        keeper->key_count = (size_t)ht_max(got, 0);
        keeper->has_input &= !(events & (POLLHUP | POLLERR));
    }
    ssize_t written = keeper->key_count ? write(keeper->master_fd, keeper->keys, keeper->key_count) : 0;
    if (written > 0) {
        keeper->key_count -= (size_t)written;
        memmove(keeper->keys, keeper->keys + written, keeper->key_count);
    }
}

// If the terminal has gone, the program finds that its own has too.
static void pass_output_on(struct keeper *keeper) {
    if (keeper->view || ht_backlog_pass_on(&keeper->shared->backlog, &keeper->shared->tty))
        return;
    ht_close_at(&keeper->master_fd);
    keeper->has_writers = keeper->has_input = false;
}

// Returns whether there was any.
static bool take_output(struct keeper *keeper) {
    struct ht_backlog *backlog = &keeper->shared->backlog;
    if (!keeper->has_writers || !ht_backlog_room(backlog))
        return false;
    ssize_t got = ht_backlog_add_from(backlog, keeper->master_fd);
    keeper->has_writers = got > 0 || (got < 0 && errno == EAGAIN);
    return got > 0;
}

// A daemon may write for ever, so this stops after more than a pseudo-terminal holds.
static void drain_output(struct keeper *keeper) {
    pass_output_on(keeper);
    for (int reads = 0; reads < MOST_LAST_READS && take_output(keeper); reads++)
        pass_output_on(keeper);
}

// The program had its signal before the size was right, so it gets another.
static void copy_size(const struct keeper *keeper) {
    struct winsize real, pseudo;
    if (!ioctl(keeper->shared->tty.out_fd, TIOCGWINSZ, &real) && !ioctl(keeper->master_fd, TIOCGWINSZ, &pseudo) &&
        memcmp(&real, &pseudo, sizeof real) != 0 && !ioctl(keeper->master_fd, TIOCSWINSZ, &real))
        kill(0, SIGWINCH);
}

static void take_order(struct keeper *keeper) {
    char order = HT_ORDER_END;
    bool has_recorder = recv(keeper->recorder_fd, &order, 1, 0) == 1;
    keeper->is_suspended = order == HT_ORDER_SUSPEND;
    if (order == HT_ORDER_END) {
        end_view(keeper);
        keeper->has_input = false;
    }
    if (order == HT_ORDER_END || order == HT_ORDER_SUSPEND) {
        take_keys(keeper, false);
        drain_output(keeper);
    }
    ht_give_order(keeper->view_fd, order, order == HT_ORDER_SUSPEND ? VIEW_PATIENCE_MS : 0);
    copy_size(keeper);
    send(keeper->recorder_fd, &order, 1, MSG_NOSIGNAL);
    if (!has_recorder || order == HT_ORDER_END)
        ht_close_at(&keeper->recorder_fd);
}

static void serve(struct keeper *keeper) {
    const struct ht_tty *tty = &keeper->shared->tty;
    bool wants_keys = !keeper->view && keeper->has_input && keeper->has_writers && !keeper->is_suspended;
    take_keys(keeper, wants_keys && ht_tty_is_ours(tty));
    bool has_room = ht_backlog_room(&keeper->shared->backlog);
    enum { RECORDER, VIEW, OUTPUT, KEYS, SIGNALS };
    struct pollfd fds[] = {[RECORDER] = {keeper->recorder_fd, POLLIN},
                           [VIEW] = {keeper->view_fd, POLLRDHUP},
                           [OUTPUT] = {keeper->has_writers && has_room ? keeper->master_fd : -1,
                                       keeper->key_count ? POLLIN | POLLOUT : POLLIN},
                           [KEYS] = {keeper->takes_keys && !keeper->key_count ? tty->in_fd : -1, POLLIN},
                           [SIGNALS] = {keeper->signal_fd, POLLIN}};
    // Nothing announces that there is room again, or that a background job has been brought forward.
    poll(fds, HT_COUNT(fds), !has_room || wants_keys != keeper->takes_keys ? LOOK_EVERY_MS : -1);
    if (fds[SIGNALS].revents && read(keeper->signal_fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)))
        copy_size(keeper);
    if (fds[VIEW].revents)
        end_view(keeper);
    if (fds[OUTPUT].revents)
        take_output(keeper);
    pass_output_on(keeper);
    relay_keys(keeper, fds[KEYS].revents);
    if (fds[RECORDER].revents)
        take_order(keeper);
}

void ht_keep_console(struct ht_console_shared *shared, int orders_fd, int master_fd, bool has_input) {
    struct keeper keeper = {shared, orders_fd, -1, master_fd, .has_input = has_input, .has_writers = true};
    prctl(PR_SET_NAME, "terminal-keeper"); // So that `pkill -9 heaptide` leaves the program its terminal.
    if (!start_view(&keeper))
        _exit(EXIT_FAILURE);
    sigset_t resizing = ht_only_signal(SIGWINCH);
    keeper.signal_fd = signalfd(-1, &resizing, SFD_CLOEXEC | SFD_NONBLOCK);
    send(orders_fd, "", 1, MSG_NOSIGNAL);
    while (keeper.recorder_fd >= 0 || keeper.has_writers)
        serve(&keeper);
    _exit(0);
}
