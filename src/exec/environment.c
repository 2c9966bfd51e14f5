#include "exec/environment.h"

#include "ledger/handshake.h"

static bool has_list_option(char *const *arguments) {
    for (size_t i = 1; arguments && *arguments && arguments[i]; i++)
        if (strcmp(arguments[i], "--list") == 0)
            return true;
    return false;
}

bool ht_must_omit_agent(enum ht_executable kind, char *const *arguments, char *const *environment) {
    return ht_executable_rejects_agent(kind) || ht_last_value(environment, "LD_TRACE_LOADED_OBJECTS") ||
           (kind == HT_EXECUTABLE_GLIBC_LOADER && has_list_option(arguments));
}

size_t ht_environment_copy_bytes(char *const *environment) {
    size_t bytes = sizeof *environment;
    for (; environment && *environment; environment++)
        bytes +=
            sizeof *environment + (ht_entry_value(*environment, HT_PRELOAD_VARIABLE) ? strlen(*environment) + 1 : 0);
    return bytes;
}

// Each path goes with the separator after it, or else with the one before it. Returns whether any was there.
static bool cut_agents(char *list) {
    bool has_cut = false;
    size_t length;
    for (char *agent; (agent = (char *)ht_agent_in_list(list, &length)); has_cut = true) {
        if (agent[length])
            memmove(agent, agent + length + 1, strlen(agent + length));
        else
            agent[agent == list ? 0 : -1] = '\0';
    }
    return has_cut;
}

char **ht_environment_without_agent(char *const *environment, void *room) {
    char **copy = (char **)room, **next = copy, *text = (char *)(copy + ht_entry_count(environment) + 1);
    for (; environment && *environment; environment++) {
        if (ht_entry_value(*environment, HT_PRELOAD_VARIABLE)) {
            char *entry = text, *list = entry + sizeof HT_PRELOAD_VARIABLE;
            text = stpcpy(entry, *environment) + 1;
            if (!cut_agents(list) || *list)
                *next++ = entry;
        } else if (!ht_entry_value(*environment, HT_SETTINGS_VARIABLE)) {
            *next++ = *environment;
        }
    }
    *next = NULL;
    return copy;
}
