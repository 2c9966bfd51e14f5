// What a selection of a capture is found to say: the view to lead with, its rows, what the reader should know, and the
// command to type next. Every report renders these, and decides and words none of them itself.
#pragma once

#include "profile/findings/ranking.h"
#include "profile/notes.h"

struct ht_findings {
    struct ht_query query; // With the view that leads.
    struct ht_answer answer;
    struct ht_overview overview;
    struct ht_ranking ranking; // Its first group is the lead.
    // Time that was recorded should not need asking for, so it follows a lead that the user has not chosen. Otherwise
    // the profile is zeroed.
    struct ht_query time_query;
    struct ht_profile time;
    ht_notes notes;
    bool owns_stacks;
};

// At least the first `described` groups are in order.
void ht_findings_init(struct ht_findings *findings, const struct ht_query *query, size_t described);

// As ht_findings_init, for a caller that has the query's stacks already. They must outlive the findings.
void ht_findings_init_with(struct ht_findings *findings, const struct ht_query *query, const struct ht_stacks *stacks,
                           size_t described);
void ht_findings_deinit(struct ht_findings *findings);

#define HT_AUTO_FINDINGS __attribute__((cleanup(ht_findings_deinit)))

// The query's selection, in its view if the user chose that, and otherwise in the one that shows the memory that the
// OOM killer sees.
struct ht_selection ht_lead_of(const struct ht_query *query);

// The notes on a query's own view that need no rows, for reports that make rows of their own.
ht_notes ht_notes_on_query(const struct ht_query *query, const struct ht_stacks *stacks);

// What a stage is called: its owner's function, or for want of one its line. The caller frees it.
char *ht_stage_name(const struct ht_findings *findings, const struct ht_high *stage);

// The command that would tell the most next. `rival_pid` is the largest of several processes that matter, or 0. NULL if
// the query has no path, or the capture nothing to show; otherwise the caller frees it.
char *ht_next_command(const struct ht_findings *findings, uint32_t rival_pid);
