#include "api/children.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/system.h"
#include "agent/loader/loader.h"
#include "agent/process/inheritance.h"
#include "api/own_path.h"

static struct {
    bool are_joining, has_set_preload;
    char *old_preload, *old_settings;
} children;

// libc's own, since the program may have replaced these with ones that are not ready yet, as bash does.
static void set_variable(const char *name, const char *value) {
    const struct link_map *libc = ht_libc_from(_r_debug.r_map);
    int (*set)(const char *, const char *, int) = ht_address_in(libc, "setenv");
    int (*unset)(const char *) = ht_address_in(libc, "unsetenv");
    if (value && set)
        set(name, value, true);
    else if (unset)
        unset(name);
}

static char *copy_of_variable(const char *name) {
    const char *value = ht_environment_value(name);
    return value ? strdup(value) : NULL;
}

static bool put_library_before(const char *others) {
    char *library = ht_path_beside_library("libheaptide.so"), *list;
    // LD_PRELOAD has no quoting.
    bool has_list = library && !strpbrk(library, " :$") && !access(library, R_OK) &&
                    asprintf(&list, "%s%s%s", library, others ? ":" : "", others ? others : "") >= 0;
    if (has_list) {
        set_variable("LD_PRELOAD", list);
        free(list);
    }
    free(library);
    return has_list;
}

void ht_children_join(const struct ht_settings *settings, bool preloads) {
    char text[HT_SETTINGS_TEXT_BYTES];
    children.are_joining = true;
    children.old_settings = copy_of_variable(HT_SETTINGS_VARIABLE);
    children.old_preload = copy_of_variable("LD_PRELOAD");
    ht_settings_format(settings, text);
    set_variable(HT_SETTINGS_VARIABLE, text);
    children.has_set_preload = preloads && put_library_before(children.old_preload);
    ht_inheritance_offer(settings);
}

void ht_children_leave(void) {
    if (!children.are_joining)
        return;
    ht_inheritance_withdraw();
    set_variable(HT_SETTINGS_VARIABLE, children.old_settings);
    if (children.has_set_preload)
        set_variable("LD_PRELOAD", children.old_preload);
    free(children.old_preload);
    free(children.old_settings);
    children.are_joining = false;
}
