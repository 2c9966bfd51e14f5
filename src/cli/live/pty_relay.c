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

enum { POLL_EVERY_MS = 100, VIEW_TIMEOUT_MS = 2000, MOST_LAST_READS = 256 };

struct relay {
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

void ht_send_top_request(int fd, char request, int timeout_ms) {
    if (fd < 0 || send(fd, &request, 1, MSG_NOSIGNAL) != 1)
        return;
    // An earlier request's answer may have come too late.
    for (char answer = 0; answer != request;)
        if (poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms) <= 0 || recv(fd, &answer, 1, 0) != 1)
            return;
}

static void tell(const struct ht_tty *tty, const char *words) {
    ht_auto_free char *printable = ht_text_printable(words);
    ht_auto_free char *line = ht_format("heaptide: %s\n", printable);
    ht_tty_write(tty, line, strlen(line));
}

__attribute__((noreturn)) static void run_view(struct ht_console_shared *shared, const struct ht_top_program *program) {
    struct ht_canvas canvas;
    char request = 0;
    int fd = program->requests_fd, ending_signal;
    if (!ht_canvas_init(&canvas, &shared->tty, &shared->error) || send(fd, &request, 1, MSG_NOSIGNAL) != 1 ||
        recv(fd, &request, 1, 0) != 1)
        _exit(EXIT_FAILURE);
    struct ht_top_options options = {shared->path, .program = program};
    struct ht_error error;
    if (!ht_top_show(&canvas, &options, &ending_signal, &error))
        tell(&shared->tty, error.message);
    else if (!poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0))
        tell(&shared->tty, "the view is closed, and the program goes on being recorded; Ctrl-C interrupts it");
    _exit(0);
}

static bool start_view(struct relay *relay) {
    int ends[2];
    relay->view = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (relay->view < 0)
        return ht_fail_os(&relay->shared->error, errno, "cannot start the live view");
    if (!relay->view) {
        prctl(PR_SET_NAME, "heaptide-top");
        close(ends[0]);
        close(relay->recorder_fd);
        run_view(relay->shared,
                 &(struct ht_top_program){ends[1], relay->has_input ? relay->master_fd : -1, &relay->shared->backlog});
    }
    close(ends[1]);
    relay->view_fd = ends[0];
    char ready;
    return recv(relay->view_fd, &ready, 1, 0) == 1;
}

// The view may be in the midst of a long computation or a long write, or have been stopped.
static void end_view(struct relay *relay) {
    if (relay->view_fd < 0)
        return;
    shutdown(relay->view_fd, SHUT_WR);
    while (!poll(&(struct pollfd){relay->view_fd, POLLRDHUP}, 1, POLL_EVERY_MS))
        kill(relay->view, SIGCONT);
    waitpid(relay->view, NULL, 0);
    relay->view = 0;
    ht_close_at(&relay->view_fd);
    ht_tty_rescue(&relay->shared->tty);
}

// The pseudo-terminal edits and echoes lines, or not, as the program has set it. The real one only makes signals.
static void take_keys(struct relay *relay, bool is_wanted) {
    struct ht_tty *tty = &relay->shared->tty;
    if (is_wanted == relay->takes_keys)
        return;
    relay->takes_keys = is_wanted;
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

static void relay_keys(struct relay *relay, short events) {
    if (events && !relay->key_count) {
        ssize_t got = read(relay->shared->tty.in_fd, relay->keys, sizeof relay->keys);
        relay->key_count = (size_t)ht_max(got, 0);
        relay->has_input &= !(events & (POLLHUP | POLLERR));
    }
    ssize_t written = relay->key_count ? write(relay->master_fd, relay->keys, relay->key_count) : 0;
    if (written > 0) {
        relay->key_count -= (size_t)written;
        memmove(relay->keys, relay->keys + written, relay->key_count);
    }
}

// If the terminal has gone, the program finds that its own has too.
static void pass_output_on(struct relay *relay) {
    if (relay->view || ht_backlog_pass_on(&relay->shared->backlog, &relay->shared->tty))
        return;
    ht_close_at(&relay->master_fd);
    relay->has_writers = relay->has_input = false;
}

// Returns whether there was any.
static bool take_output(struct relay *relay) {
    struct ht_backlog *backlog = &relay->shared->backlog;
    if (!relay->has_writers || !ht_backlog_room(backlog))
        return false;
    ssize_t got = ht_backlog_add_from(backlog, relay->master_fd);
    relay->has_writers = got > 0 || (got < 0 && errno == EAGAIN);
    return got > 0;
}

// A daemon may write for ever, so this stops after more than a pseudo-terminal holds.
static void drain_output(struct relay *relay) {
    pass_output_on(relay);
    for (int reads = 0; reads < MOST_LAST_READS && take_output(relay); reads++)
        pass_output_on(relay);
}

// The program had its signal before the size was right, so it gets another.
static void copy_size(const struct relay *relay) {
    struct winsize real, pseudo;
    if (!ioctl(relay->shared->tty.out_fd, TIOCGWINSZ, &real) && !ioctl(relay->master_fd, TIOCGWINSZ, &pseudo) &&
        memcmp(&real, &pseudo, sizeof real) != 0 && !ioctl(relay->master_fd, TIOCSWINSZ, &real))
        kill(0, SIGWINCH);
}

static void handle_request(struct relay *relay) {
    char request = HT_TOP_END;
    bool has_recorder = recv(relay->recorder_fd, &request, 1, 0) == 1;
    relay->is_suspended = request == HT_TOP_SUSPEND;
    if (request == HT_TOP_END) {
        end_view(relay);
        relay->has_input = false;
    }
    if (request == HT_TOP_END || request == HT_TOP_SUSPEND) {
        take_keys(relay, false);
        drain_output(relay);
    }
    ht_send_top_request(relay->view_fd, request, request == HT_TOP_SUSPEND ? VIEW_TIMEOUT_MS : 0);
    copy_size(relay);
    send(relay->recorder_fd, &request, 1, MSG_NOSIGNAL);
    if (!has_recorder || request == HT_TOP_END)
        ht_close_at(&relay->recorder_fd);
}

static void serve(struct relay *relay) {
    const struct ht_tty *tty = &relay->shared->tty;
    bool wants_keys = !relay->view && relay->has_input && relay->has_writers && !relay->is_suspended;
    take_keys(relay, wants_keys && ht_tty_is_ours(tty));
    bool has_room = ht_backlog_room(&relay->shared->backlog);
    enum { RECORDER, VIEW, OUTPUT, KEYS, SIGNALS };
    struct pollfd fds[] = {[RECORDER] = {relay->recorder_fd, POLLIN},
                           [VIEW] = {relay->view_fd, POLLRDHUP},
                           [OUTPUT] = {relay->has_writers && has_room ? relay->master_fd : -1,
                                       relay->key_count ? POLLIN | POLLOUT : POLLIN},
                           [KEYS] = {relay->takes_keys && !relay->key_count ? tty->in_fd : -1, POLLIN},
                           [SIGNALS] = {relay->signal_fd, POLLIN}};
    // Nothing announces that there is room again, or that a background job has been brought forward.
    poll(fds, HT_COUNT(fds), !has_room || wants_keys != relay->takes_keys ? POLL_EVERY_MS : -1);
    if (fds[SIGNALS].revents && read(relay->signal_fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)))
        copy_size(relay);
    if (fds[VIEW].revents)
        end_view(relay);
    if (fds[OUTPUT].revents)
        take_output(relay);
    pass_output_on(relay);
    relay_keys(relay, fds[KEYS].revents);
    if (fds[RECORDER].revents)
        handle_request(relay);
}

void ht_relay_console(struct ht_console_shared *shared, int requests_fd, int master_fd, bool has_input) {
    struct relay relay = {shared, requests_fd, -1, master_fd, .has_input = has_input, .has_writers = true};
    prctl(PR_SET_NAME, "terminal-keeper"); // So that `pkill -9 heaptide` leaves the program its terminal.
    if (!start_view(&relay))
        _exit(EXIT_FAILURE);
    sigset_t resizing = ht_only_signal(SIGWINCH);
    relay.signal_fd = signalfd(-1, &resizing, SFD_CLOEXEC | SFD_NONBLOCK);
    send(requests_fd, "", 1, MSG_NOSIGNAL);
    while (relay.recorder_fd >= 0 || relay.has_writers)
        serve(&relay);
    _exit(0);
}
