// The point from which heaptide_stats counts its totals and its peak. Both need the session's lock.
#pragma once

// For a recording that has just started.
void ht_figures_renew(void);

void ht_figures_reset(void);
