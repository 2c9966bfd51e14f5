// Every wait of the program for its recorder has an end, since the recorder may be stopped, or stuck in a write.
// These make only system calls, so a hook or a signal handler may use them.
#pragma once

#include "base/compiler.h"

// Measures how long a thread has waited. Time in which its own process was stopped, as by Ctrl-Z, hardly counts.
// Start with a zeroed one, and read it at least every 100 ms.
struct ht_stopwatch {
    int64_t last_ns, waited_ns;
};

int64_t ht_stopwatch_read(struct ht_stopwatch *stopwatch);

// Waits until `connection` can be read, for as long as the recorder keeps working. `pid` is the recorder's, or 0 if it
// is not known. Returns false once the recorder has been stopped for a second, or has been idle for five.
bool ht_recorder_await(long connection, int pid);
