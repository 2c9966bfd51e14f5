#include "report/text/parts.h"

#include "profile/short_names.h"

enum { LEAST_COMMAND_COLUMNS = 24, MOST_WARNINGS = 8 };

static void show_narrowing(struct ht_screen *screen, const struct ht_query *query) {
    const struct ht_selection *selection = &query->selection;
    int64_t to_ns = ht_min(selection->to_ns, ht_capture_run(query->capture)->duration_ns);
    if (selection->thread)
        ht_screen_phrase(screen, HT_TONE_ACCENT, "only the thread %s", selection->thread);
    ht_auto_free char *tags = ht_tag_filter_text(&selection->tags);
    if (*tags)
        ht_screen_phrase(screen, HT_TONE_ACCENT, "only %s", tags);
    if (selection->has_window)
        ht_screen_phrase(screen, HT_TONE_ACCENT, "only from %s to %s", ht_duration_label(selection->from_ns).text,
                         ht_duration_label(to_ns).text);
    if (screen->column)
        ht_screen_new_line(screen);
}

// Names say more than their folders, so those go first: the program's, and then those of absolute paths after it. The
// caller frees it.
static char *command_within(const char *command, size_t columns) {
    if (ht_screen_width_of(command) > columns)
        command = ht_without_program_folder(command);
    char *text = ht_copy_text(command);
    for (char *word = strstr(text, " /"); word && ht_screen_width_of(text) > columns; word = strstr(word, " /")) {
        const char *name = ht_without_program_folder(++word);
        if (*name && *name != ' ')
            memmove(word, name, strlen(name) + 1);
    }
    return text;
}

void ht_show_title(struct ht_screen *screen, const struct ht_query *query) {
    const struct ht_capture *capture = query->capture;
    const struct ht_run *run = ht_capture_run(capture);
    const struct ht_process *process = ht_selection_process(&query->selection, capture);
    uint32_t pid = query->selection.pid;
    int64_t duration_ns = ht_selection_lifetime(&query->selection, capture);

    ht_auto_free char *scope = NULL;
    if (pid)
        scope = ht_format(" (pid %u)", pid);
    else if (capture->processes.count > 2)
        scope = ht_format(" (%s processes)", ht_count_label(ht_capture_process_count(capture)).text);
    ht_auto_free char *ending = ht_ending_words(process, run->complete);
    ht_auto_free char *rest = ht_format("%s %s%s", ending, ht_duration_label(duration_ns).text, scope ? scope : "");

    const char *command = ht_capture_string(capture, pid ? process->command : run->command);
    ht_screen_put(screen, HT_TONE_PLAIN, "heaptide: ");
    size_t taken = screen->column + 1 + strlen(rest), columns = screen->terminal.columns;
    size_t room = ht_max(columns, taken + LEAST_COMMAND_COLUMNS) - taken;
    ht_auto_free char *shown = command_within(*command ? command : "the program", room);
    ht_screen_put_cut(screen, HT_TONE_STRONG, shown, room);
    ht_screen_words(screen, ht_process_has_failed(process) ? HT_TONE_WARNING : HT_TONE_PLAIN, HT_MARGIN, rest);
    ht_screen_new_line(screen);
    show_narrowing(screen, query);
}

char *ht_size_with_error(const struct ht_screen *screen, struct ht_amount amount) {
    struct ht_label size = ht_size_label(amount.tally.bytes);
    if (!ht_amount_error(amount))
        return ht_copy_text(size.text);
    double share = fmax(ht_share(ht_amount_error(amount), amount.tally.bytes), 0.001);
    return ht_format("%s %s%s", size.text, screen->terminal.is_ascii ? "+-" : "±", ht_percent_label(share).text);
}

void ht_show_remark(struct ht_screen *screen, const char *kind, const char *text) {
    ht_screen_phrase(screen, HT_TONE_WARNING, "%s: ", kind);
    ht_screen_words(screen, HT_TONE_PLAIN, screen->column, text);
    ht_screen_new_line(screen);
}

void ht_show_remarks(struct ht_screen *screen, const struct ht_capture *capture, const ht_notes *notes) {
    size_t warnings = capture->warnings.count - 1;
    if (notes->count || warnings)
        ht_screen_new_line(screen);
    for (size_t id = 1; id <= ht_min(warnings, MOST_WARNINGS); id++)
        ht_show_remark(screen, "warning", ht_capture_string(capture, capture->warnings.items[id].text));
    if (warnings > MOST_WARNINGS) {
        ht_auto_free char *rest = ht_format("and %zu more, which summary --json lists", warnings - MOST_WARNINGS);
        ht_show_remark(screen, "warning", rest);
    }
    ht_vector_each (note, notes)
        ht_show_remark(screen, "note", note->text);
}

void ht_show_frame(struct ht_screen *screen, const struct ht_places *places, uint32_t id, enum ht_tone tone) {
    ht_auto_free char *name = ht_line_name(places, ht_place_at(places, id));
    const char *source = ht_place_source(places, ht_place_at(places, id));
    ht_screen_move_to(screen, HT_STACK_INDENT);
    ht_screen_put_cut(screen, tone, name, screen->terminal.columns - HT_STACK_INDENT);
    if (*source && screen->column + 3 * HT_STACK_INDENT < screen->terminal.columns) {
        ht_screen_move_to(screen, screen->column + 3);
        ht_screen_put_cut(screen, tone == HT_TONE_FAINT ? tone : HT_TONE_PLAIN, source,
                          screen->terminal.columns - screen->column);
    }
    ht_screen_new_line(screen);
}
