#include "top/terminfo.h"

#include <curses.h>
#include <fcntl.h>
#include <term.h>

#include "base/file.h"

#define SYSTEM_FOLDERS "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo:/usr/local/share/terminfo"

#define LARGEST_ENTRY_BYTES (32 * HT_KIB)

// Leaves out the delays, such as $<2>, that ncurses would have turned into padding.
static void add_to_reset_sequence(struct ht_tty *tty, const char *codes) {
    size_t length = strlen(tty->reset_sequence);
    for (; codes && *codes && length + 1 < sizeof tty->reset_sequence; codes++) {
        const char *delay_end = strncmp(codes, "$<", 2) == 0 ? strchr(codes, '>') : NULL;
        if (delay_end)
            codes = delay_end;
        else
            tty->reset_sequence[length++] = *codes;
    }
    tty->reset_sequence[length] = '\0';
}

// A wheel's ncurses knows neither this system's folders nor how they are laid out, so it is handed the entry itself.
// If none is found here, it is left to its own search.
static void hand_entry_over(const char *name, const char *folders) {
    ht_auto_free char *list = ht_copy_text(folders);
    for (char *rest = list; rest;) {
        const char *folder = strsep(&rest, ":");
        ht_auto_free char *path = ht_format("%s/%c/%s", folder, *name, name);
        ht_auto_close int fd = *folder ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
        ht_auto_vector ht_buffer entry = {0};
        if (fd < 0 || !ht_read_up_to(fd, &entry, LARGEST_ENTRY_BYTES))
            continue;
        ht_auto_free char *text = ht_new(char, sizeof "hex:" + 2 * entry.count);
        char *end = stpcpy(text, "hex:");
        ht_vector_each (byte, &entry)
            end += sprintf(end, "%02X", *byte);
        setenv("TERMINFO", text, true);
        return;
    }
}

static bool describe(struct ht_tty *tty, const char *name, bool *is_capable) {
    int status;
    if (setupterm(name, tty->out_fd, &status) != OK)
        return false;
    *is_capable = cursor_address;
    add_to_reset_sequence(tty, exit_attribute_mode);
    add_to_reset_sequence(tty, cursor_normal);
    add_to_reset_sequence(tty, keypad_local);
    add_to_reset_sequence(tty, exit_ca_mode);
    del_curterm(cur_term);
    return true;
}

const char *ht_terminfo_find(struct ht_tty *tty, struct ht_error *error) {
    ht_auto_free char *folders = ht_format("%s:%s/.terminfo:%s:" SYSTEM_FOLDERS, ht_variable("TERMINFO"),
                                           ht_variable("HOME"), ht_variable("TERMINFO_DIRS"));
    // A size that a shell once exported would overrule the terminal's own.
    unsetenv("LINES");
    unsetenv("COLUMNS");

    // A server seldom knows the newest terminals, and all of those understand xterm's codes.
    const char *own = ht_variable("TERM"), *names[] = {*own ? own : "xterm", "xterm-256color", "xterm"};
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        bool is_capable = false;
        hand_entry_over(names[i], folders);
        if (!describe(tty, names[i], &is_capable) && strcmp(names[i], "dumb") != 0)
            continue;
        if (!is_capable)
            ht_fail(error, "this terminal (TERM=%s) cannot show a full screen; heaptide summary prints text", names[i]);
        return is_capable ? names[i] : NULL;
    }
    ht_fail(error, "there is no terminfo entry for %s; install ncurses-base, or set TERMINFO_DIRS", names[0]);
    return NULL;
}
