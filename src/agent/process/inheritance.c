#include "agent/process/inheritance.h"

#include <elf.h>
#include <limits.h>
#include <paths.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/core/system.h"
#include "agent/store/ledger_file.h"
#include "exec/environment.h"

// The first letter of HT_INHERITED_VARIABLE says what was done to the last LD_PRELOAD. The settings follow it,
// and then the fields of a struct ht_starter in the same form.
enum preload_change { PRELOAD_KEPT = 'k', PRELOAD_ADDED = 'a', PRELOAD_PREFIXED = 'p' };

#define INHERITED_ENTRY_BYTES                                                                                          \
    (sizeof HT_INHERITED_VARIABLE "=k" + HT_SETTINGS_TEXT_BYTES + 3 * sizeof "0123456789abcdef")

// Written only while `is_open` is false. A thread that starts a program just as another restarts the recording may pass
// on torn settings, which lead to no recorder.
static struct {
    bool is_open;
    struct ht_settings settings;
    char agent[PATH_MAX];
} offer;

static uint64_t scan_word(const char **text) {
    uint64_t word = ht_scan_number(text, 16);
    *text += **text == '.';
    return word;
}

bool ht_inherited_settings(struct ht_settings *settings, struct ht_starter *starter) {
    const char *inherited = ht_last_value(environ, HT_INHERITED_VARIABLE);
    const char *text = inherited && *inherited ? inherited + 1 : ht_environment_value(HT_SETTINGS_VARIABLE);
    if (!text || !ht_settings_parse(settings, text))
        return false;
    for (size_t i = 0; i < HT_SETTINGS_WORDS; i++)
        scan_word(&text);
    starter->ledger_id = scan_word(&text);
    starter->node = (uint32_t)scan_word(&text);
    starter->thread_origin = (uint32_t)scan_word(&text);
    return true;
}

// The text is cleared too, for /proc/self/environ. Returns the place of the NULL that now ends the environment.
static char **remove_entry(char **entry) {
    memset(*entry, 0, strlen(*entry));
    for (; entry[1]; entry++)
        entry[0] = entry[1];
    *entry = NULL;
    return entry;
}

static void remove_first_path(char *list) {
    size_t length = strlen(list), cut = ht_min(strcspn(list, ":") + 1, length);
    memmove(list, list + cut, length - cut);
    memset(list + length - cut, 0, cut);
}

// Takes the cleared text off the end of /proc/self/environ. An unprivileged process may do that only by setting all the
// bounds of its memory at once, so no other thread may be moving the heap's end.
static void trim_kernels_view(void) {
    char stat[1024];
    ht_read_small_file("/proc/self/stat", stat, sizeof stat);
    struct prctl_mm_map map = {.start_code = ht_stat_number(stat, HT_STAT_CODE_START),
                               .end_code = ht_stat_number(stat, HT_STAT_CODE_END),
                               .start_data = ht_stat_number(stat, HT_STAT_DATA_START),
                               .end_data = ht_stat_number(stat, HT_STAT_DATA_END),
                               .start_brk = ht_stat_number(stat, HT_STAT_HEAP_START),
                               .start_stack = ht_stat_number(stat, HT_STAT_STACK_START),
                               .arg_start = ht_stat_number(stat, HT_STAT_ARGUMENTS_START),
                               .arg_end = ht_stat_number(stat, HT_STAT_ARGUMENTS_END),
                               .env_start = ht_stat_number(stat, HT_STAT_ENVIRONMENT_START),
                               .env_end = ht_stat_number(stat, HT_STAT_ENVIRONMENT_END),
                               .exe_fd = UINT32_MAX};
    // Under an emulator such as valgrind, the bounds are not those of our own environment.
    uintptr_t program_name = getauxval(AT_EXECFN);
    if (ht_stat_number(stat, HT_STAT_THREADS) != 1 || map.env_end != program_name)
        return;
    while (map.env_end > map.env_start && !((const char *)map.env_end)[-1])
        map.env_end--;
    map.env_end += map.env_end > map.env_start; // The zero that ends the last entry.
    map.brk = (uint64_t)ht_syscall(SYS_brk, 0);
    ht_syscall(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map);
}

void ht_inheritance_hide(void) {
    char **inherited = ht_last_entry(environ, HT_INHERITED_VARIABLE);
    if (!inherited)
        return;
    char change = *ht_entry_value(*inherited, HT_INHERITED_VARIABLE);
    remove_entry(inherited);
    char **preload = ht_last_entry(environ, HT_PRELOAD_VARIABLE);
    if (preload && change == PRELOAD_PREFIXED)
        remove_first_path(ht_entry_value(*preload, HT_PRELOAD_VARIABLE));
    // Go looks for the auxiliary vector just past the environment, so the two spare words become an entry of that.
    if (preload && change == PRELOAD_ADDED)
        remove_entry(preload)[1] = (char *)AT_IGNORE;
    trim_kernels_view();
}

static const char *agent_in(char *const *environment, size_t *length) {
    return ht_agent_in_list(ht_last_value(environment, HT_PRELOAD_VARIABLE), length);
}

void ht_inheritance_offer(const struct ht_settings *settings) {
    size_t length;
    const char *agent = agent_in(environ, &length);
    // Any other path may mean nothing to a program with another folder or environment.
    if (!agent || *agent != '/' || length >= sizeof offer.agent)
        return;
    ht_ledger_note(HT_NOTE_PASSES_ON);
    offer.settings = *settings;
    *(char *)mempcpy(offer.agent, agent, length) = '\0';
    ht_release(offer.is_open, true); // With the acquire in ht_inheritance_applies, which then sees the rest.
}

void ht_inheritance_withdraw(void) {
    ht_store(offer.is_open, false);
}

// Other settings are those of a run within this one, or the user's way to keep a program out.
static bool has_other_settings(char *const *environment) {
    struct ht_settings settings;
    const char *text = ht_last_value(environment, HT_SETTINGS_VARIABLE);
    return text && (!ht_settings_parse(&settings, text) || memcmp(&settings, &offer.settings, sizeof settings) != 0);
}

bool ht_inheritance_applies(char *const *environment, bool is_same_process) {
    // Acquire, with the release in ht_inheritance_offer.
    if (!ht_acquire(offer.is_open) || !ht_load(ht_session.is_recording))
        return false;
    uint64_t only_pid = offer.settings.only_pid;
    // Another library's exec hook may call ours a second time, with the entries in place.
    return (!only_pid || (is_same_process && only_pid == (uint64_t)ht_syscall(SYS_getpid))) &&
           !has_other_settings(environment) && !ht_last_value(environment, HT_INHERITED_VARIABLE);
}

bool ht_inheritance_is_in(char *const *environment) {
    return agent_in(environment, &(size_t){0}) && ht_last_value(environment, HT_SETTINGS_VARIABLE);
}

const char *ht_inheritance_agent(void) {
    return offer.agent;
}

// Each of these returns the end of the text that it has written.
static char *put_inherited_entry(char *text, enum preload_change change, struct ht_starter starter) {
    text = stpcpy(text, HT_INHERITED_VARIABLE "=");
    *text++ = (char)change;
    ht_settings_format(&offer.settings, text);
    text = stpcpy(ht_put_number(strchr(text, '\0'), starter.ledger_id, 16), ".");
    text = stpcpy(ht_put_number(text, starter.node, 16), ".");
    return stpcpy(ht_put_number(text, starter.thread_origin, 16), ".");
}

static char *put_quoted(char *text, const char *word) {
    *text++ = '\'';
    for (; *word; word++)
        text = *word == '\'' ? stpcpy(text, "'\\''") : mempcpy(text, word, 1);
    return stpcpy(text, "'");
}

static size_t quoted_bytes(const char *word) {
    size_t bytes = sizeof "''";
    for (; *word; word++)
        bytes += *word == '\'' ? 4 : 1;
    return bytes;
}

size_t ht_inheritance_environment_bytes(char *const *environment) {
    const char *given = ht_last_value(environment, HT_PRELOAD_VARIABLE);
    return (ht_entry_count(environment) + 3) * sizeof *environment + INHERITED_ENTRY_BYTES +
           sizeof HT_PRELOAD_VARIABLE "=:" + strlen(offer.agent) + (given ? strlen(given) : 0);
}

char **ht_inheritance_environment(char *const *environment, struct ht_starter starter, void *room) {
    size_t count = ht_entry_count(environment);
    char **copy = (char **)room;
    for (size_t i = 0; i < count; i++)
        copy[i] = environment[i];
    copy[count] = (char *)(copy + count + 3);
    copy[count + 1] = put_inherited_entry(copy[count], PRELOAD_ADDED, starter) + 1;
    copy[count + 2] = NULL;
    const char *given = ht_last_value(environment, HT_PRELOAD_VARIABLE);
    char *list = stpcpy(copy[count + 1], HT_PRELOAD_VARIABLE "=");
    if (!agent_in(environment, &(size_t){0}))
        list = stpcpy(stpcpy(list, offer.agent), given ? ":" : "");
    stpcpy(list, given ? given : "");
    return copy;
}

#define EXPORT "export "
#define PRELOAD " " HT_PRELOAD_VARIABLE "="
#define GIVEN_PRELOAD ":\"$" HT_PRELOAD_VARIABLE "\""
#define SHELL "; exec " _PATH_BSHELL " -c -- "
#define SHELL_NAME " sh"

size_t ht_inheritance_command_bytes(const char *command) {
    return sizeof(EXPORT PRELOAD GIVEN_PRELOAD SHELL SHELL_NAME) + INHERITED_ENTRY_BYTES + quoted_bytes(offer.agent) +
           quoted_bytes(command);
}

// A shell keeps one entry for each name, so here the agent goes into an LD_PRELOAD that was given.
char *ht_inheritance_command(const char *command, char *const *environment, void *room) {
    enum preload_change change = PRELOAD_ADDED;
    if (ht_last_value(environment, HT_PRELOAD_VARIABLE))
        change = agent_in(environment, &(size_t){0}) ? PRELOAD_KEPT : PRELOAD_PREFIXED;
    char *text = put_inherited_entry(stpcpy(room, EXPORT), change, (struct ht_starter){0});
    if (change != PRELOAD_KEPT)
        text = stpcpy(put_quoted(stpcpy(text, PRELOAD), offer.agent), change == PRELOAD_PREFIXED ? GIVEN_PRELOAD : "");
    stpcpy(put_quoted(stpcpy(text, SHELL), command), SHELL_NAME);
    return room;
}
