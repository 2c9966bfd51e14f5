// Changes the environment so that the programs that this one starts are recorded too.
#pragma once

#include "ledger/handshake.h"

// Without `preloads`, only those that load the library anyway will join.
void ht_children_join(const struct ht_settings *settings, bool preloads);

// Puts the environment back, if the above has changed it.
void ht_children_leave(void);
