// Passes the recording on to a program whose environment lacks it, or that has a starter to be told of, without that
// program seeing so.
//
// The exec hooks append two entries: HT_INHERITED_VARIABLE, and an LD_PRELOAD, of which the loader uses the last.
// The new program's agent removes both before main.
#pragma once

#include "ledger/handshake.h"

// In a new program: the settings that it was started with, and its starter if that is known. Returns false if there are
// no settings.
bool ht_inherited_settings(struct ht_settings *settings, struct ht_starter *starter);

// Removes what an exec hook added. Not from inside a hook, where setenv may be copying the environment.
void ht_inheritance_hide(void);

// Begins to pass on these settings, with the agent that LD_PRELOAD names now; or ends that.
void ht_inheritance_offer(const struct ht_settings *settings);
void ht_inheritance_withdraw(void);

// The rest is safe in a child of vfork.

// Whether a program with this environment is ours to record. `is_same_process` if it replaces the calling one.
bool ht_inheritance_applies(char *const *environment, bool is_same_process);

// Whether this environment has the agent and its settings already.
bool ht_inheritance_is_in(char *const *environment);

// The path of the agent that is passed on.
const char *ht_inheritance_agent(void);

// A copy of the environment with the two entries. `room` has the size that the first of these gives.
size_t ht_inheritance_environment_bytes(char *const *environment);
char **ht_inheritance_environment(char *const *environment, struct ht_starter starter, void *room);

// For `system` and `popen`, which take no environment: a command that makes their shell start another in its
// place, which has the entries and runs `command`.
size_t ht_inheritance_command_bytes(const char *command);
char *ht_inheritance_command(const char *command, char *const *environment, void *room);
