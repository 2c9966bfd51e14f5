// Hands each key to what it is meant for: a page, the filter, the program, the walk or a choice.
#include <limits.h>
#include <wchar.h>

#include "top/holders.h"
#include "top/walk.h"

enum { ALL_THE_WAY = INT32_MAX };

// The lines that a key moves down by; 0 if it is no such key.
static ptrdiff_t distance_of(const struct ht_top_view *view, int key) {
    switch (key) {
    case HT_KEY_UP:
    case 'k':
        return -1;
    case HT_KEY_DOWN:
    case 'j':
        return 1;
    case HT_KEY_PAGE_UP:
        return -view->page_rows;
    case HT_KEY_PAGE_DOWN:
        return view->page_rows;
    case HT_KEY_HOME:
        return -ALL_THE_WAY;
    case HT_KEY_END:
        return ALL_THE_WAY;
    default:
        return 0;
    }
}

static void turn_to(struct ht_top_view *view, enum ht_top_page page) {
    if (page == HT_PAGE_OUTPUT && !view->backlog) {
        view->message = "the program's output is shown only under run --live";
        return;
    }
    view->page = view->page == page ? HT_PAGE_MAIN : page;
    view->page_shift = 0;
}

static void press_on_main_page(struct ht_top_view *view, int key) {
    if (distance_of(view, key)) {
        ht_walk_move(&view->model, distance_of(view, key));
    } else if (key == HT_KEY_ENTER) {
        ht_walk_enter(view);
    } else if (key == HT_KEY_RIGHT || key == 'l') {
        ht_walk_right(view);
    } else if (key == HT_KEY_LEFT || key == 'h') {
        ht_walk_left(view);
    } else if (key == HT_KEY_ESCAPE || key == HT_KEY_BACKSPACE) {
        ht_walk_back(view);
    } else if (key == 'H') {
        ht_holders_open(view);
    } else if (key == 't') {
        ht_walk_toggle_tree(&view->model);
    } else if (key == '/') {
        ht_walk_leave_trees(&view->model);
        view->typing = HT_TYPING_FILTER;
    } else {
        ht_top_press_for_choice(view, key);
    }
}

// Returns its length: 0 if the key is no character.
static size_t encode(int key, char bytes[MB_LEN_MAX]) {
    size_t length = key < HT_KEY_UP ? wcrtomb(bytes, (wchar_t)key, &(mbstate_t){0}) : 0;
    return length <= MB_LEN_MAX ? length : 0;
}

static void edit_filter(struct ht_top_view *view, int key) {
    char *filter = view->model.nav.filter, typed[MB_LEN_MAX];
    size_t length = strnlen(filter, sizeof view->model.nav.filter - 1),
           typed_length = key >= ' ' ? encode(key, typed) : 0;
    if (key == HT_KEY_BACKSPACE) {
        length = ht_without_last_character(filter, length);
    } else if (key == HT_KEY_ESCAPE || key == HT_KEY_CLEAR) {
        length = 0;
    } else if (length + typed_length < sizeof view->model.nav.filter) {
        memcpy(filter + length, typed, typed_length);
        length += typed_length;
    }
    memset(filter + length, 0, sizeof view->model.nav.filter - length);
    view->model.nav.chosen = 0;
    ht_top_invalidate(&view->model, HT_STALE_LINES);
    if (key == HT_KEY_ENTER || key == HT_KEY_ESCAPE || key == HT_KEY_DOWN)
        view->typing = HT_TYPING_NOTHING;
}

static void type_to_program(struct ht_top_view *view, int key) {
    char typed[MB_LEN_MAX];
    if (key == HT_KEY_ESCAPE)
        view->typing = HT_TYPING_NOTHING;
    else if (write(view->input_fd, typed, encode(key, typed)) < 0)
        view->message = "the program is not reading";
}

static void start_typing_to_program(struct ht_top_view *view) {
    if (view->input_fd < 0) {
        view->message = "typing needs run --live, with the terminal as the program's input";
        return;
    }
    view->page = HT_PAGE_OUTPUT;
    view->page_shift = 0;
    view->typing = HT_TYPING_INPUT;
}

bool ht_top_press(struct ht_top_view *view, enum ht_key pressed) {
    int key = (int)pressed;
    view->message = NULL;
    if (key == HT_KEY_REDRAW)
        ht_canvas_force_redraw(&view->canvas);
    else if (view->typing == HT_TYPING_FILTER)
        edit_filter(view, key);
    else if (view->typing == HT_TYPING_INPUT)
        type_to_program(view, key);
    else if (key == 'q' || key == 'Q')
        return false;
    else if (key == '?' || key == '!')
        turn_to(view, key == '?' ? HT_PAGE_HELP : HT_PAGE_NOTES);
    else if (key == 'o')
        turn_to(view, HT_PAGE_OUTPUT);
    else if (key == 'i')
        start_typing_to_program(view);
    else if (view->page == HT_PAGE_MAIN)
        press_on_main_page(view, key);
    else if (view->page == HT_PAGE_HOLDERS && key != HT_KEY_ESCAPE && key != HT_KEY_BACKSPACE)
        ht_holders_press(view, key, distance_of(view, key));
    else if (key == HT_KEY_ESCAPE || key == HT_KEY_BACKSPACE || key == HT_KEY_ENTER)
        view->page = HT_PAGE_MAIN;
    else
        view->page_shift += view->page == HT_PAGE_OUTPUT ? -distance_of(view, key) : distance_of(view, key);
    return true;
}
