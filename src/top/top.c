#include "top/top.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/signals.h"
#include "top/view.h"

#define UPDATE_EVERY_NS (500 * HT_MILLISECOND)
#define STALLED_AFTER_NS (5 * HT_SECOND)
#define FIRST_UPDATE_NS (50 * HT_MILLISECOND)
// An update is followed by a pause this many times as long, so that a huge capture takes a tenth of a core.
enum { PAUSE_PER_UPDATE = 9, POLL_EVERY_MS = 100 };

struct top {
    const struct ht_top_options *options;
    struct ht_reader reader;
    struct ht_top_view view;
    int signal_fd, ending_signal;
    bool is_over, is_suspended, needs_drawing;
    int64_t update_due_ns, interval_ns, last_commit_ns;
    uint64_t drawn_output;
};

static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct ht_tty *tty_to_rescue;

static void rescue(void) {
    ht_tty_rescue(tty_to_rescue);
}

static void rescue_and_die(int number) {
    rescue();
    raise(number);
}

// Returns a descriptor for all signals but those of a crash, or -1.
static int watch_signals(struct ht_tty *tty, sigset_t *old_mask) {
    sigset_t signals;
    sigfillset(&signals);
    tty_to_rescue = tty;
    ht_before_out_of_memory = rescue;
    for (size_t i = 0; i < HT_COUNT(faults); i++) {
        sigdelset(&signals, faults[i]);
        sigaction(faults[i], &(struct sigaction){.sa_handler = rescue_and_die, .sa_flags = (int)SA_RESETHAND}, NULL);
    }
    sigprocmask(SIG_SETMASK, &signals, old_mask);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void stop_watching_signals(const sigset_t *old_mask) {
    for (size_t i = 0; i < HT_COUNT(faults); i++)
        signal(faults[i], SIG_DFL);
    ht_before_out_of_memory = NULL;
    sigprocmask(SIG_SETMASK, old_mask, NULL);
}

// Gives the terminal back, with whatever the program has written meanwhile.
static void release_terminal(struct top *top) {
    const struct ht_top_program *program = top->options->program;
    ht_canvas_hide(&top->view.canvas);
    if (program && !ht_backlog_pass_on(program->backlog, top->view.canvas.tty))
        top->is_over = true;
}

static bool is_ignored(int number) {
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

static void take_signal(struct top *top, int number) {
    if (number == SIGWINCH || number == SIGCONT) {
        ht_canvas_force_redraw(&top->view.canvas);
        top->needs_drawing = true;
    } else if (top->options->program) {
        top->is_over |= (number == SIGTERM || number == SIGHUP) && !is_ignored(number);
    } else if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
        release_terminal(top);
        ht_raise_default(number);
    } else if (number != SIGCHLD && number != SIGURG && !is_ignored(number)) {
        top->ending_signal = number;
        top->is_over = true;
    }
}

static void handle_request(struct top *top, int fd) {
    char order = HT_TOP_END;
    top->is_over |= recv(fd, &order, 1, 0) != 1;
    top->is_suspended = order != HT_TOP_RESUME;
    if (top->is_suspended)
        release_terminal(top);
    send(fd, &order, 1, MSG_NOSIGNAL);
}

static void take_keys(struct top *top, short events) {
    top->is_over |= events & (POLLHUP | POLLERR | POLLNVAL);
    while (!top->is_over) {
        enum ht_key key = ht_canvas_key(&top->view.canvas);
        if (key == HT_KEY_NONE)
            return;
        top->is_over = !ht_top_press(&top->view, key);
        top->needs_drawing = true;
    }
}

static bool follows(const struct top *top) {
    return !top->reader.has_ended && !top->view.is_paused && top->view.canvas.tty->is_taken;
}

static int timeout_ms(const struct top *top) {
    bool must_poll = top->options->program || !top->view.canvas.tty->is_taken;
    int64_t left_ns = top->update_due_ns - ht_now_ns();
    int due_ms = follows(top) ? (int)(ht_max(left_ns, 0) / HT_MILLISECOND) + 1 : -1;
    return must_poll && (due_ms < 0 || due_ms > POLL_EVERY_MS) ? POLL_EVERY_MS : due_ms;
}

static void wait_for_events(struct top *top) {
    const struct ht_top_program *program = top->options->program;
    const struct ht_tty *tty = top->view.canvas.tty;
    enum { SIGNALS, REQUESTS, KEYS, PIPE };
    struct pollfd fds[] = {[SIGNALS] = {top->signal_fd, POLLIN},
                           [REQUESTS] = {program ? program->requests_fd : -1, POLLIN},
                           [KEYS] = {tty->is_taken ? tty->in_fd : -1, POLLIN},
                           [PIPE] = {top->reader.has_ended ? -1 : ht_feed_pipe(&top->reader.feed), POLLIN}};
    poll(fds, HT_COUNT(fds), timeout_ms(top));
    for (struct signalfd_siginfo signal; read(top->signal_fd, &signal, sizeof signal) == sizeof signal;)
        take_signal(top, (int)signal.ssi_signo);
    if (fds[REQUESTS].revents)
        handle_request(top, fds[REQUESTS].fd);
    if (fds[KEYS].revents)
        take_keys(top, fds[KEYS].revents);
    if (fds[PIPE].revents)
        ht_feed_hoard(&top->reader.feed);
}

// A program frees much as it ends. So what the user has not chosen becomes what it is for a finished capture.
static void use_finished_defaults(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    if (!view->has_chosen_view) {
        model->query.selection.view = HT_VIEW_PEAK;
        model->query.selection = ht_lead_of(&model->query);
        view->base_view = model->query.selection.view;
    }
    if (model->skips_start)
        model->rate_window_ns = 0;
}

// The first updates come quickly, since a run that has just begun has little to show.
static bool update(struct top *top, struct ht_error *error) {
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t commits = top->reader.commits;
    if (!ht_reader_catch_up(&top->reader, error))
        return false;
    if (ht_top_run(&top->view.model)->complete)
        use_finished_defaults(&top->view);
    if (top->reader.commits != commits || top->reader.has_ended) {
        ht_top_invalidate(&top->view.model, HT_STALE_FIGURES);
        ht_top_refresh(&top->view.model);
        top->needs_drawing = true;
        top->last_commit_ns = ht_now_ns();
    }
    bool is_stalled = ht_now_ns() - top->last_commit_ns > STALLED_AFTER_NS;
    top->needs_drawing |= is_stalled != top->view.is_stalled;
    top->view.is_stalled = is_stalled;
    int64_t pause_ns = PAUSE_PER_UPDATE * (ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns);
    top->interval_ns = ht_min(2 * top->interval_ns, UPDATE_EVERY_NS);
    top->update_due_ns = ht_now_ns() + ht_max(top->interval_ns, pause_ns);
    return true;
}

static bool keep_screen(struct top *top, struct ht_error *error) {
    struct ht_canvas *canvas = &top->view.canvas;
    const struct ht_backlog *backlog = top->view.backlog;
    bool may_show = !top->is_suspended && ht_tty_is_ours(canvas->tty);
    // The program must not be kept waiting, so output that piles up goes to the ordinary screen in between.
    if (!may_show || (backlog && ht_backlog_waiting(backlog) > HT_BACKLOG_BYTES / 2))
        release_terminal(top);
    if (!may_show || top->is_over)
        return true;
    uint64_t output = backlog ? ht_backlog_added(backlog) : 0;
    if (!top->needs_drawing && canvas->tty->is_taken && output == top->drawn_output)
        return true;
    ht_top_refresh(&top->view.model);
    if (!ht_canvas_show(canvas, error))
        return false;
    ht_top_draw(&top->view);
    top->needs_drawing = false;
    top->drawn_output = output;
    return true;
}

static bool run_screen(struct top *top, struct ht_error *error) {
    while (!top->is_over && !(top->options->closes_at_end && top->reader.has_ended)) {
        if (!keep_screen(top, error))
            return false;
        wait_for_events(top);
        if (!top->is_over && follows(top) && ht_now_ns() >= top->update_due_ns && !update(top, error))
            return false;
    }
    return true;
}

// The terminal is left alone until then, since whatever makes a stream may be asking for a password.
static bool wait_for_first_commit(struct ht_reader *reader, struct ht_error *error) {
    while (ht_reader_catch_up(reader, error)) {
        if (reader->commits || reader->has_ended)
            return true;
        poll(&(struct pollfd){ht_feed_pipe(&reader->feed), POLLIN}, 1, POLL_EVERY_MS);
    }
    return false;
}

// A capture that is growing may yet get the process, the thread or the time that was asked for.
static bool resolve_query(struct top *top, struct ht_query *query, struct ht_error *error) {
    const struct ht_capture *capture = query->capture = &top->reader.capture;
    enum ht_view default_view = ht_default_view(capture), *view = &query->selection.view;
    default_view = default_view == HT_VIEW_PEAK && !top->reader.has_ended ? HT_VIEW_END : default_view;
    *view = top->options->has_chosen_view ? *view : default_view;
    top->view.base_view = *view == HT_VIEW_MOMENT ? default_view : *view;
    top->view.has_chosen_view = top->options->has_chosen_view;
    struct ht_query certain = *query;
    if (!top->reader.has_ended)
        certain.selection = (struct ht_selection){*view};
    if (!(top->reader.has_ended ? ht_query_check : ht_query_check_choices)(&certain, error))
        return false;
    if (top->reader.has_ended && !query->has_chosen_view) {
        query->selection = ht_lead_of(query);
        top->view.base_view = *view;
    }
    return true;
}

static bool show(struct top *top, struct ht_error *error) {
    struct ht_query query = top->options->query;
    if (!wait_for_first_commit(&top->reader, error) || !resolve_query(top, &query, error))
        return false;
    ht_top_model_init(&top->view.model, &top->reader, &query);
    sigset_t old_mask;
    top->signal_fd = watch_signals(top->view.canvas.tty, &old_mask);
    top->last_commit_ns = ht_now_ns();
    top->update_due_ns = top->last_commit_ns + top->interval_ns;
    bool is_shown = top->signal_fd < 0 ? ht_fail_os(error, errno, "cannot watch for signals") : run_screen(top, error);
    ht_canvas_hide(&top->view.canvas);
    ht_close_at(&top->signal_fd);
    stop_watching_signals(&old_mask);
    ht_top_model_deinit(&top->view.model);
    return is_shown;
}

bool ht_top_show(struct ht_canvas *canvas, const struct ht_top_options *options, int *ending_signal,
                 struct ht_error *error) {
    const struct ht_top_program *program = options->program;
    struct top top = {
        options, .interval_ns = FIRST_UPDATE_NS,
        .view = {*canvas, .backlog = program ? program->backlog : NULL, .input_fd = program ? program->input_fd : -1}};
    if (!ht_reader_follow(&top.reader, options->path, error))
        return false;
    bool is_shown = show(&top, error);
    ht_reader_close(&top.reader);
    *canvas = top.view.canvas;
    *ending_signal = top.ending_signal;
    return is_shown;
}
