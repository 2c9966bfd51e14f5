// Notes in the ledger when the program handles SIGTERM, so that the recorder does not pass on a copy that was sent to
// both of them. The program's handler is wrapped for that, and the program is told of its own handler alone.
#include "agent/core/clock.h"
#include "agent/core/system.h"
#include "agent/loader/next.h"
#include "agent/store/ledger_file.h"

typedef void handler_function(int number, siginfo_t *info, void *context);

// Each wrapper stands for one handler for good, so one that the program learns of by other means still works.
enum { MOST_HANDLERS = 8 };
static handler_function *handlers[2][MOST_HANDLERS]; // By whether they were installed with SA_SIGINFO.

static bool is_under_launcher(void) {
    return ht_agent.has_tables && ht_session.ownership == HT_OWNED_BY_LAUNCHER;
}

static void handle(handler_function *handler, int number, siginfo_t *info, void *context) {
    if (number == SIGTERM && is_under_launcher()) {
        struct ht_ledger_termination *termination = &ht_ledger.header->termination;
        // A handler that chains to this one may pass only the number.
        ht_store(termination->sender, ht_is_readable((uintptr_t)&info->si_pid) ? info->si_pid : 0);
        // Release, with the acquire in the relay's has_program_handled: the sender is this signal's.
        ht_release(termination->time_ns, ht_coarse_now_ns());
    }
    handler(number, info, context);
}

// clang-format off
#define EACH(X, has_info) X(has_info, 0) X(has_info, 1) X(has_info, 2) X(has_info, 3) \
                          X(has_info, 4) X(has_info, 5) X(has_info, 6) X(has_info, 7)
#define DEFINE_WRAPPER(has_info, n) static void wrapper_##has_info##_##n(int number, siginfo_t *info, void *context) { \
    handle(ht_load(handlers[has_info][n]), number, info, context); }
#define NAME_WRAPPER(has_info, n) wrapper_##has_info##_##n,

EACH(DEFINE_WRAPPER, 0)
EACH(DEFINE_WRAPPER, 1)
static handler_function *const wrappers[2][MOST_HANDLERS] = {{EACH(NAME_WRAPPER, 0)}, {EACH(NAME_WRAPPER, 1)}};
// clang-format on

static void unwrap(struct sigaction *action) {
    for (int has_info = false; has_info <= true; has_info++) {
        for (size_t i = 0; i < MOST_HANDLERS; i++) {
            if (action->sa_sigaction == wrappers[has_info][i]) {
                action->sa_sigaction = ht_load(handlers[has_info][i]);
                action->sa_flags &= has_info ? ~0 : ~SA_SIGINFO;
                return;
            }
        }
    }
}

// Returns false if the action is to stay as it is.
static bool wrap(struct sigaction *action) {
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN || !is_under_launcher())
        return false;
    unwrap(action);
    bool has_info = action->sa_flags & SA_SIGINFO;
    for (size_t i = 0; i < MOST_HANDLERS; i++) {
        handler_function *handler = NULL;
        if (ht_compare_exchange(handlers[has_info][i], &handler, action->sa_sigaction) ||
            handler == action->sa_sigaction) {
            action->sa_sigaction = wrappers[has_info][i];
            action->sa_flags |= SA_SIGINFO;
            return true;
        }
    }
    return false;
}

HT_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number != SIGTERM)
        return HT_NEXT(sigaction)(number, action, old);
    struct sigaction wrapped = action ? *action : (struct sigaction){0};
    int result = HT_NEXT(sigaction)(number, wrap(&wrapped) ? &wrapped : action, old);
    if (!result && old)
        unwrap(old);
    return result;
}

// libc's signal knows what siginterrupt has asked for, and calls its own sigaction directly.
HT_EXPORT sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction old = {.sa_handler = HT_NEXT(signal)(number, handler)}, installed;
    if (number != SIGTERM || old.sa_handler == SIG_ERR)
        return old.sa_handler;
    if (is_under_launcher() && !ht_next.sigaction(number, NULL, &installed) && wrap(&installed))
        ht_next.sigaction(number, &installed, NULL);
    unwrap(&old);
    return old.sa_handler;
}
