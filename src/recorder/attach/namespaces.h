// Lets the recorder and a target in other namespaces reach each other.
#pragma once

#include "names/resolver.h"
#include "recorder/attach/target.h"
#include "recorder/listener.h"

// Moves the listener to the target's network namespace, and puts our uid in `settings` as the target sees it.
bool ht_listen_for_target(const struct ht_target *target, struct ht_listener *listener, struct ht_settings *settings,
                          struct ht_error *error);

// Tells the resolver where the target's paths lead, and gives it the code that they no longer lead to.
void ht_lead_to_files(const struct ht_target *target, struct ht_resolver *resolver);
