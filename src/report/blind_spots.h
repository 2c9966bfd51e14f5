// What a capture did not see. A gate that passes without having seen the program is worse than none.
#pragma once

#include "profile/selection.h"

// Fails, saying why, if the capture lacks some of the selected work: it is cut short, or a process was not recorded.
bool ht_check_nothing_unseen(const struct ht_capture *capture, const struct ht_selection *selection,
                             struct ht_error *error);
