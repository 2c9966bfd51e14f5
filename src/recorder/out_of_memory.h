// Ends a recording when an allocation of the recorder's fails. Nothing that was under way can be finished then, so the
// capture stays as of its last commit, and gets a mark that says why. The program goes on unrecorded.
#pragma once

#include "recorder/session.h"

// Call it on the thread that follows the session, once that has a writer. NULL undoes it.
void ht_prepare_for_out_of_memory(struct ht_session *session);

// For that thread, between its pieces of work. It never returns if another thread has run out.
void ht_halt_if_out_of_memory(void);
