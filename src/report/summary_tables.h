// The tables of the text summary.
#pragma once

#include "report/report.h"

// The largest groups of the profile.
void ht_show_top(struct ht_screen *screen, const struct ht_query *query, const struct ht_profile *profile);

// The processes with the highest peaks. Returns the pid of the first, or 0 if it dwarfs the others.
uint32_t ht_show_processes(struct ht_screen *screen, const struct ht_capture *capture);
