// The parts of the text summary. Each starts at the start of a line, and ends its last.
#pragma once

#include "profile/findings/findings.h"
#include "profile/overview.h"
#include "profile/query.h"
#include "report/objects/held_by.h"
#include "report/text/screen.h"
#include "report/wording.h"

// The lines of headline figures.
void ht_show_figures(struct ht_screen *screen, const struct ht_findings *findings);

// The largest groups of the query's view: `usual_rows` or fewer, unless the query says how many. In a view of time it
// reorders the ranking's later groups.
void ht_show_groups(struct ht_screen *screen, const struct ht_query *query, const struct ht_profile *profile,
                    const struct ht_stacks *stacks, struct ht_ranking *ranking, size_t usual_rows);

// The processes with the highest peaks, or the most time.
void ht_show_processes(struct ht_screen *screen, const struct ht_capture *capture, size_t most_rows);

// The first process of that table, or 0 if it dwarfs the others or one is selected.
uint32_t ht_rival_pid(const struct ht_query *query);

// The snapshot that goes with the findings' view, or 0.
uint32_t ht_summary_snapshot(const struct ht_findings *findings);

// The command that would take snapshots, if there are none and the heap is large enough to ask.
void ht_show_way_to_holders(struct ht_screen *screen, const struct ht_findings *findings);

// The breakdowns start with an empty line, unless they have nothing to show.
void ht_show_holders(struct ht_screen *screen, const struct ht_findings *findings);
void ht_show_resident_parts(struct ht_screen *screen, const struct ht_overview *overview);
void ht_show_churn(struct ht_screen *screen, const struct ht_query *query, const struct ht_overview *overview);
