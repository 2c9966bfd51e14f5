// Whoever shows a recording while it is made, from another process. The recorder calls these on its own thread.
#pragma once

struct ht_viewer {
    // Once, when the program is being recorded and the capture is at `path`, which is NULL for a pipe or a device.
    void (*begin)(void *context, const char *path);
    // Before the recorder stops because its program has, and after it has been continued. Attaching needs neither.
    void (*suspend)(void *context);
    void (*resume)(void *context);
    void *context;
};
