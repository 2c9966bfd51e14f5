// The process to attach to, and every reason to refuse that can be known without touching it.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "names/resolver.h"
#include "recorder/attach/runtime.h"
#include "recorder/session.h"

struct ht_target {
    int pid;
    int live_tid; // Its place in /proc: the first thread may have ended, and then has little to show.
    int memory, root;
    char *agent_path; // Of our own agent.
    ht_buffer agent_file;
    uint64_t socket_id; // Of the attach that is recording it already, or 0.
    bool may_be_recorded;
};

// Call ht_target_deinit even after a failure.
bool ht_target_init(struct ht_target *target, int pid, struct ht_error *error);

// The same for a snapshot, to which another recording is no obstacle.
bool ht_target_init_for_snapshot(struct ht_target *target, int pid, struct ht_error *error);

// The same for only reading it, as any process can be.
bool ht_target_init_for_reading(struct ht_target *target, int pid, struct ht_error *error);
void ht_target_deinit(struct ht_target *target);

// Fails if the process has ended, is stopped or is traced. Renews `live_tid`.
bool ht_target_check_state(struct ht_target *target, struct ht_error *error);

// As it is now: libraries come and go.
struct ht_runtime ht_target_runtime(const struct ht_target *target);

// Whether it still runs the program that it did at first.
bool ht_target_has_same_program(const struct ht_target *target);

// Opens one of its files in /proc.
int ht_target_open(const struct ht_target *target, const char *name, int flags);

// The words with which every refusal for want of permission ends.
const char *ht_permission_advice(void);

// Moves the listener to the target's network namespace.
bool ht_listen_for_target(const struct ht_target *target, struct ht_listener *listener,
                          const struct ht_settings *settings, struct ht_error *error);

// With our uid as the target sees it.
struct ht_settings ht_settings_for_target(const struct ht_target *target, struct ht_settings settings);

// A session has one listener and one root for source files, which are those of its first process.
bool ht_target_check_is_beside(const struct ht_target *target, int first_pid, struct ht_error *error);

// Gives an idle resolver the code that the target's paths no longer lead to.
void ht_offer_replaced_files(const struct ht_target *target, struct ht_resolver *resolver);

// Has an interner find files as the target does, and notes the target's folder in its capture.
void ht_name_as_target(const struct ht_target *target, struct ht_interner *interner);

// ht_session_begin for a session whose first process is the target.
bool ht_begin_capture_of(const struct ht_target *target, struct ht_session *session, struct ht_capture *capture,
                         struct ht_error *error);
