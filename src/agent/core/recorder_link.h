// The agent's messages to the recorder that ht_settings names. Each has a connection of its own, closed at once.
// The functions here make only system calls, so a hook or a signal handler may use them.
// Every wait for the recorder has an end, since it may be stopped, or stuck in a write.
#pragma once

#include "ledger/handshake.h"

// Of the last ledger that this process has sent. Changed only while the gate is closed.
extern HT_HIDDEN uint64_t ht_sent_ledger_id;

// The line that started this process, for its greeting. See starters.h.
extern HT_HIDDEN struct ht_starter ht_own_starter;

// Returns the descriptor, or -errno. It is -EAGAIN if the recorder has let its queue of connections fill up.
long ht_recorder_connect(const struct ht_settings *settings);

// Sends the greeting with the run's token, and with `fd` unless that is -1.
bool ht_recorder_greet(const struct ht_settings *settings, long connection, struct ht_greeting *greeting, int fd);

// Completes the greeting. Never waits.
bool ht_recorder_send_ledger(struct ht_greeting *greeting, int fd);

// Asks the recorder that `settings` names, and waits for its reply. Returns 0; or ECONNREFUSED if it has gone; or
// ETIMEDOUT if it is stopped or stuck; or the errno for the lack of a descriptor.
int ht_recorder_ask(const struct ht_settings *settings, enum ht_request request, struct ht_reply *reply);

// True also if there is no descriptor to find out with.
bool ht_recorder_is_there(void);

// Measures how long a thread has waited. Time in which its own process was stopped, as by Ctrl-Z, hardly counts.
// Start with a zeroed one, and read it at least every 100 ms.
struct ht_stopwatch {
    int64_t last_ns, waited_ns;
};

int64_t ht_stopwatch_read(struct ht_stopwatch *stopwatch);

// Waits until `connection` can be read, for as long as the recorder keeps working. `pid` is the recorder's, or 0 if it
// is not known. Returns false once the recorder has been stopped for a second, or has been idle for five.
bool ht_recorder_await(long connection, int pid);
