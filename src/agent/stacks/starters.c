#include "agent/stacks/starters.h"

#include "agent/core/recorder_link.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"
#include "agent/threads/gate.h"

static __thread struct ht_starter of_next_fork __attribute__((tls_model("initial-exec")));

// The name of a method has its class in front from Python 3.11 on.
static bool is_in_function(uint32_t node, const char *function) {
    uint32_t id = ht_node_frame(node)->name;
    const struct ht_ledger_text *name = id ? ht_ledger_record(id) : NULL;
    size_t length = strlen(function);
    return name && name->length >= length && memcmp(name->bytes + name->length - length, function, length) == 0;
}

// With a `hook_frame`, the stack has native frames if the process's own stacks have. `function` may be NULL.
static struct ht_starter walk(const void *hook_frame, const char *function) {
    // The slow way in might set up the thread, which a child of vfork must not do for its parent.
    struct ht_thread *thread = ht_enter_quickly(&ht_agent.gate, HT_GATE_OPEN);
    if (!thread)
        return (struct ht_starter){0};
    bool is_wanted = ht_agent.level && ht_settings.socket_id && !ht_settings.only_pid && !ht_load(ht_stacks_are_off);
    uint32_t node = is_wanted ? ht_walk_for(thread, NULL, (union ht_work){0}, 0, HT_NATIVE_NEVER) : 0;
    if (node && function && !is_in_function(node, function))
        node = 0;
    if (node && hook_frame && ht_settings.native_frames == HT_NATIVE_ALWAYS)
        node = ht_walk_for(thread, hook_frame, (union ht_work){0}, 0, HT_NATIVE_ALWAYS);
    struct ht_starter starter = {ht_sent_ledger_id, node, thread->origin};
    ht_leave();
    return node ? starter : (struct ht_starter){0};
}

struct ht_starter ht_starter_here(const char *function) {
    return walk(NULL, function);
}

void ht_starter_expect_fork(struct ht_starter starter) {
    of_next_fork = starter;
}

// The child goes on in these frames, and the recorder recognises them in its stacks only if they are of the same kind.
void ht_starter_before_fork(const void *hook_frame) {
    if (!of_next_fork.node)
        of_next_fork = walk(hook_frame, NULL);
}

struct ht_starter ht_starter_after_fork(void) {
    struct ht_starter starter = of_next_fork;
    of_next_fork = (struct ht_starter){0};
    return starter;
}
