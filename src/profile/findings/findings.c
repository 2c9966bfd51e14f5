#include "profile/findings/findings.h"

#include "base/clock.h"
#include "base/shell_word.h"
#include "profile/leaks/leaks.h"
#include "profile/objects/choice.h"
#include "profile/short_names.h"

// Resident memory leads if this much of the peak was untouched, or if its rows exceed the peak by this much.
#define LEAST_LEAD_BYTES ((int64_t)(16 * HT_MIB))
#define LEAST_UNTOUCHED_SHARE 0.01
#define LEAST_BESIDE_HEAP_SHARE 0.1

// A row's saving is worth a note if the row has this share of the total.
#define LEAST_SAVING_ROW_SHARE 0.2
#define LEAST_SAVING_ROW_BYTES ((int64_t)(4 * HT_MIB))

// Leaks are worth a look in a run of this length, if they make up this share of its peak.
#define SUSPECT_SHARE 0.2
#define LEAST_SUSPECT_NS (5 * HT_SECOND)

static bool is_first_look(const struct ht_query *query) {
    return !query->has_chosen_view && query->selection.view == HT_VIEW_PEAK;
}

static bool may_lead_with_resident(const struct ht_query *query, const struct ht_overview *overview) {
    return is_first_look(query) && overview->fullest.is_known && !overview->is_partial &&
           !ht_view_lack(query->capture, HT_VIEW_RESIDENT);
}

// The resident view may be of a moment with less heap than the peak had touched. It leads if it errs less by that than
// the peak does by its untouched pages.
static bool tells_more(const struct ht_profile *resident, const struct ht_overview *overview) {
    int64_t peak_bytes = overview->peak.tally.bytes, bytes = resident->total.tally.bytes;
    int64_t untouched_bytes = overview->touched.untouched_bytes, beside_bytes = ht_minus(bytes, peak_bytes);
    if (beside_bytes >= LEAST_LEAD_BYTES && (double)beside_bytes >= LEAST_BESIDE_HEAP_SHARE * (double)peak_bytes)
        return true;
    return untouched_bytes >= LEAST_LEAD_BYTES && ht_share(untouched_bytes, peak_bytes) >= LEAST_UNTOUCHED_SHARE &&
           ht_minus(overview->touched.bytes, bytes) < untouched_bytes;
}

// Sets the query, the profile and the overview.
static void take_lead(struct ht_findings *findings, const struct ht_query *asked) {
    struct ht_query *query = &findings->query;
    struct ht_profile *profile = &findings->answer.profile;
    *query = *asked;
    if (is_first_look(query))
        query->selection.view = ht_default_view(query->capture);
    ht_profile_init(profile, query->capture, &query->selection, query->selection.view);
    findings->overview = ht_overview_of(profile, &query->selection);
    if (!may_lead_with_resident(query, &findings->overview))
        return;
    HT_AUTO_PROFILE struct ht_profile other;
    struct ht_selection resident = query->selection;
    resident.view = HT_VIEW_RESIDENT;
    resident.may_take_peak = findings->overview.touched.is_fullest;
    ht_profile_init(&other, query->capture, &resident, HT_VIEW_RESIDENT);
    if (tells_more(&other, &findings->overview)) {
        struct ht_profile peak = *profile;
        *profile = other;
        other = peak;
        query->selection = resident;
    }
}

struct ht_selection ht_lead_of(const struct ht_query *query) {
    struct ht_findings findings;
    take_lead(&findings, query);
    ht_profile_deinit(&findings.answer.profile);
    return findings.query.selection;
}

static void take_time(struct ht_findings *findings) {
    struct ht_query *query = &findings->time_query;
    *query = findings->query;
    query->selection.view = ht_view_lack(query->capture, HT_VIEW_WALL) ? HT_VIEW_CPU : HT_VIEW_WALL;
    if (ht_query_check(query, &(struct ht_error){0}))
        ht_profile_init(&findings->time, query->capture, &query->selection, query->selection.view);
}

// The index of the largest notable row that hides another peak, or SIZE_MAX.
static size_t row_that_saves_little(const struct ht_findings *findings) {
    const struct ht_ranking *ranking = &findings->ranking;
    for (size_t i = 0; i < ranking->detail_count; i++) {
        int64_t bytes = ranking->groups.items[i].amount.tally.bytes;
        if (ranking->details[i].next_peak.bytes && bytes >= LEAST_SAVING_ROW_BYTES &&
            ht_share(bytes, findings->answer.profile.total.tally.bytes) >= LEAST_SAVING_ROW_SHARE)
            return i;
    }
    return SIZE_MAX;
}

static void note_saving(struct ht_findings *findings) {
    size_t row = row_that_saves_little(findings);
    if (row == SIZE_MAX)
        return;
    const struct ht_places *places = &findings->answer.stacks.places;
    const struct ht_row_details *details = &findings->ranking.details[row];
    struct ht_high next = details->next_peak;
    ht_auto_free char *name = ht_group_name(places, findings->query.by, findings->ranking.groups.items[row].member);
    ht_auto_free char *owner = next.has_owner ? ht_group_name(places, findings->query.by, next.member) : NULL;
    ht_auto_free char *owned =
        owner ? ht_format(", with %s from %s", ht_size_label(next.owned_bytes).text, owner) : NULL;
    ht_auto_free char *saving = ht_format("save only %s", ht_size_label(details->saves_bytes).text);
    ht_note_of(&findings->notes, HT_NOTE_SAVING, "removing %s would %s: the next peak is %s at %s%s", name,
               details->saves_bytes ? saving : "save nothing", ht_size_label(next.bytes).text,
               ht_duration_label(next.time_ns).text, owned ? owned : "");
}

static ht_notes notes_on_view(const struct ht_query *query, const struct ht_overview *overview,
                              const struct ht_profile *profile, const struct ht_profile *time,
                              const struct ht_stacks *stacks) {
    ht_notes notes = ht_notes_on(query->capture, overview);
    if (query->selection.view == HT_VIEW_END && !query->selection.pid)
        ht_note_early_leaver(&notes, query->capture);
    if (query->by <= HT_BY_FILE)
        ht_note_caveats(&notes, profile, time, stacks);
    return notes;
}

ht_notes ht_notes_on_query(const struct ht_query *query, const struct ht_stacks *stacks) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, query->capture, &query->selection, query->selection.view);
    struct ht_overview overview = ht_overview_of(&profile, &query->selection);
    return notes_on_view(query, &overview, &profile, &(struct ht_profile){0}, stacks);
}

void ht_findings_init_with(struct ht_findings *findings, const struct ht_query *query, const struct ht_stacks *stacks,
                           size_t described) {
    *findings = (struct ht_findings){.answer.stacks = *stacks};
    take_lead(findings, query);
    if (is_first_look(query) && !ht_view_is_time(findings->query.selection.view))
        take_time(findings);
    ht_ranking_init(&findings->ranking, &findings->query, &findings->answer.profile, stacks,
                    ht_max(described, (size_t)(1 / LEAST_SAVING_ROW_SHARE) + 1));
    findings->notes =
        notes_on_view(&findings->query, &findings->overview, &findings->answer.profile, &findings->time, stacks);
    note_saving(findings);
}

void ht_findings_init(struct ht_findings *findings, const struct ht_query *query, size_t described) {
    struct ht_stacks stacks;
    ht_stacks_init_for(&stacks, query);
    ht_findings_init_with(findings, query, &stacks, described);
    findings->owns_stacks = true;
}

void ht_findings_deinit(struct ht_findings *findings) {
    if (findings->owns_stacks)
        ht_stacks_deinit(&findings->answer.stacks);
    ht_profile_deinit(&findings->answer.profile);
    ht_profile_deinit(&findings->time);
    ht_ranking_deinit(&findings->ranking);
    ht_notes_free(&findings->notes);
}

static char *function_of(const struct ht_places *places, const struct ht_high *stage) {
    return ht_place_short_function(places, ht_place_at(places, stage->member));
}

char *ht_stage_name(const struct ht_findings *findings, const struct ht_high *stage) {
    const struct ht_places *places = &findings->answer.stacks.places;
    if (findings->query.by > HT_BY_FUNCTION)
        return ht_group_name(places, findings->query.by, stage->member);
    const struct ht_place *place = ht_place_at(places, stage->member);
    ht_auto_free char *function = function_of(places, stage);
    size_t namesakes = 0;
    for (size_t i = 0; i < findings->ranking.stage_count; i++) {
        ht_auto_free char *other = function_of(places, &findings->ranking.stages[i]);
        namesakes += strcmp(other, function) == 0;
    }
    return place->line && (*function == '<' || namesakes > 1) ? ht_short_position(places, place)
                                                              : ht_copy_text(function);
}

// What the heap has gained since the middle of the run, or -1 if it did not keep rising.
static int64_t late_growth(const struct ht_findings *findings) {
    enum { QUARTERS = 4 };
    ht_auto_vector ht_usage_series series = ht_usage_series_of(findings->query.capture, &findings->query.selection);
    int64_t highs[QUARTERS];
    ht_usage_series_highs(&series, highs, QUARTERS);
    if (highs[1] >= highs[2] || highs[2] >= highs[3])
        return -1;
    return ht_max(ht_minus(findings->overview.end.tally.bytes, ht_max(highs[0], highs[1])), 0);
}

static bool is_leaking(const struct ht_findings *findings) {
    const struct ht_overview *overview = &findings->overview;
    if (overview->duration_ns < LEAST_SUSPECT_NS || ht_view_lack(findings->query.capture, HT_VIEW_END))
        return false;
    // A level heap spares most runs the search. But workers that are replaced leak without raising the tree's heap, and
    // so does memory that is no heap.
    int64_t growth = late_growth(findings);
    if (growth < 0 && findings->query.capture->processes.count <= 2 &&
        !ht_is_far_above_heap(overview->last.resident_bytes, overview->last.parts[HT_PART_HEAP]))
        return false;
    struct ht_selection selection = findings->query.selection;
    selection.view = HT_VIEW_END;
    HT_AUTO_LEAKS struct ht_leaks leaks;
    ht_leaks_init(&leaks, &(struct ht_leak_search){&findings->answer.stacks, &selection, HT_BY_LINE});
    double seconds = ht_seconds(ht_minus(leaks.to_ns, leaks.from_ns));
    double leaked_bytes = leaks.is_judged ? leaks.bytes_per_second * seconds : (double)growth;
    return leaked_bytes > SUSPECT_SHARE * (double)findings->answer.profile.total.tally.bytes;
}

static char *as_shell_word(const char *path) {
    ht_buffer word = {0};
    ht_put_bytes(&word, "./", *path == '-' ? 2 : 0);
    ht_put_shell_word(&word, path, strlen(path));
    ht_vector_push(&word, 0);
    return (char *)word.items;
}

char *ht_next_command(const struct ht_findings *findings, uint32_t rival_pid) {
    const struct ht_query *query = &findings->query;
    const struct ht_overview *overview = &findings->overview;
    if (!query->path || (!overview->allocated.tally.bytes && !ht_cpu_ns(overview->time) && !overview->time.wait_ns))
        return NULL;
    ht_auto_free char *file = as_shell_word(query->path);
    ht_auto_free char *process = query->selection.pid ? ht_format(" --pid %u", query->selection.pid) : ht_copy_text("");
    if (query->selection.view == HT_VIEW_END || (!query->has_chosen_view && is_leaking(findings)))
        return ht_format("heaptide leaks %s%s", file, process);
    if (!query->has_chosen_view && ht_choose_snapshot(query->capture, &query->selection))
        return ht_format("heaptide objects %s%s", file, process);
    if (rival_pid)
        return ht_format("heaptide summary %s --pid %u", file, rival_pid);
    // The rows then miss much of what the OOM killer sees.
    if (!query->has_chosen_view && ht_notes_have(&findings->notes, HT_NOTE_NOT_HEAP) &&
        ht_is_far_above_heap(overview->fullest.resident_bytes, findings->answer.profile.total.tally.bytes))
        return ht_format("heaptide summary %s%s --view resident", file, process);
    size_t row = row_that_saves_little(findings);
    struct ht_high next = row == SIZE_MAX ? (struct ht_high){0} : findings->ranking.details[row].next_peak;
    if (next.has_owner)
        return ht_format("heaptide summary %s%s --at %.15gs", file, process,
                         ht_seconds(ht_time_naming_tick(query->capture, ht_tick_until(query->capture, next.time_ns))));
    return ht_format("heaptide report %s --open", file);
}
