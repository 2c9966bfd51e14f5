#include "recorder/out_of_memory.h"

#include <pthread.h>

#include "base/clock.h"

static struct {
    struct ht_session *session;
    pthread_t follower;
    bool has_run_out, has_follower_halted;
} state;

__attribute__((noreturn)) static void halt(void) {
    // Release, with the acquire in wait_for_follower: the session is the other thread's from here on.
    if (pthread_equal(pthread_self(), state.follower))
        ht_release(state.has_follower_halted, true);
    for (;;)
        pause();
}

// The follower wakes at least once a second, unless it is waiting for this very thread.
static void wait_for_follower(void) {
    for (int naps = 0; naps < 200 && !ht_acquire(state.has_follower_halted); naps++)
        nanosleep(&(struct timespec){.tv_nsec = 10 * HT_MILLISECOND}, NULL);
}

static void end_recording(void) {
    if (ht_exchange(state.has_run_out, true))
        halt();
    if (!pthread_equal(pthread_self(), state.follower))
        wait_for_follower();
    struct ht_session *session = state.session;
    ht_writer_note_out_of_memory(session->writer);
    ht_listener_deinit(&session->listener);
    if (session->after_out_of_memory)
        session->after_out_of_memory(session);
}

void ht_prepare_for_out_of_memory(struct ht_session *session) {
    ht_halt_if_out_of_memory();
    state.session = session;
    state.follower = pthread_self();
    ht_before_out_of_memory = session ? end_recording : NULL;
}

void ht_halt_if_out_of_memory(void) {
    if (ht_load(state.has_run_out))
        halt();
}
