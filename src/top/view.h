// All that is on the screen: the model, and what the user is doing with it. Keys change it, and then it is drawn.
#pragma once

#include "profile/notes.h"
#include "report/wording.h"
#include "top/backlog.h"
#include "top/canvas.h"
#include "top/model.h"

enum ht_top_page { HT_PAGE_MAIN, HT_PAGE_HELP, HT_PAGE_NOTES, HT_PAGE_OUTPUT, HT_PAGE_HOLDERS };

enum ht_typing { HT_TYPING_NOTHING, HT_TYPING_FILTER, HT_TYPING_INPUT };

struct ht_top_view {
    struct ht_canvas canvas;
    struct ht_top_model model;
    const struct ht_backlog *backlog; // NULL unless the program's output comes through here.
    int input_fd;                     // Where the program's input goes, or -1.

    enum ht_top_page page;
    enum ht_typing typing;
    enum ht_view base_view; // To go back to from a moment.
    bool has_chosen_view;
    bool is_stalled; // Nothing has come for a while, though the capture has not ended.
    bool is_paused, is_zoomed;
    const char *message; // Stands in the footer until the next key.

    // The drawing keeps these within bounds.
    size_t first_line; // Of the model's.
    size_t holder_cursor;
    ptrdiff_t page_shift; // In lines, down from a page's top or up from the output's end.
    int page_rows;        // How far a page key moves.
};

// Rows of the screen, up to but without `end`.
struct ht_band {
    int start, end;
};

// Returns false if the key asks to quit.
bool ht_top_press(struct ht_top_view *view, enum ht_key key);

// The part of ht_top_press for the keys that choose what the model shows. It ignores others.
void ht_top_press_for_choice(struct ht_top_view *view, int key);

// The model must be fresh.
void ht_top_draw(struct ht_top_view *view);

// The parts of ht_top_draw.
void ht_top_draw_title(const struct ht_top_view *view, int row);
void ht_top_draw_totals(const struct ht_top_view *view, int row);
void ht_top_draw_graph(const struct ht_top_view *view, struct ht_band band);
void ht_top_draw_table(struct ht_top_view *view, struct ht_band band);
void ht_top_draw_detail(const struct ht_top_view *view, int row);
void ht_top_draw_page(struct ht_top_view *view, struct ht_band band);
void ht_top_draw_output(struct ht_top_view *view, struct ht_band band);

// The capture's warnings, and what else the user should know. Free them with ht_notes_free.
ht_notes ht_top_notes(const struct ht_top_model *model);
