// Follows the ids of a capture's records, as many views and reports do.
#pragma once

#include "capture/timeline.h"

// Where the command was typed.
static inline const char *ht_run_folder(const struct ht_capture *capture) {
    return ht_capture_string(capture, ht_capture_run(capture)->folder);
}

static inline const char *ht_thread_name(const struct ht_capture *capture, size_t thread) {
    return ht_capture_string(capture, capture->threads.items[thread].name);
}

static inline const struct ht_process *ht_image_process(const struct ht_capture *capture, size_t image) {
    return &capture->processes.items[capture->images.items[image].process];
}

// The rest of a command, from its program's name on.
static inline const char *ht_without_program_folder(const char *command) {
    const char *slash = memrchr(command, '/', strcspn(command, " '"));
    return slash ? slash + 1 : command;
}

static inline const char *ht_short_command(const struct ht_capture *capture, const struct ht_process *process) {
    return ht_without_program_folder(ht_capture_string(capture, process->command));
}
