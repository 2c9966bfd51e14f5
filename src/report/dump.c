#include "report/dump.h"

#include "profile/short_names.h"
#include "report/json_parts.h"
#include "report/text/parts.h"

static const char *const state_names[HT_THREAD_STATE_COUNT] = {"running", "waiting", "stopped"};

// Root first. A task's marker would only repeat its heading.
static ht_ids places_of(const struct ht_stacks *stacks, uint32_t node) {
    const struct ht_capture *capture = stacks->places.capture;
    ht_ids ids = {0};
    ht_stack_places(stacks,
                    ht_node_is_marker(capture, node, HT_AWAIT_MARKER) ? capture->nodes.items[node].parent : node, &ids);
    return ids;
}

static void show_stack(struct ht_screen *screen, const struct ht_stacks *stacks, uint32_t node) {
    ht_auto_vector ht_ids ids = places_of(stacks, node);
    uint32_t owner = ht_stack_owner(stacks, node);
    ht_screen_new_line(screen);
    while (ids.count) {
        uint32_t id = ids.items[--ids.count];
        enum ht_tone own_tone = id == owner ? HT_TONE_ACCENT : HT_TONE_PLAIN;
        ht_show_frame(screen, &stacks->places, id,
                      ht_place_is_own(ht_place_at(&stacks->places, id)) ? own_tone : HT_TONE_FAINT);
    }
}

static const char *command_of(const struct ht_dump *dump) {
    return ht_capture_string(&dump->capture, ht_capture_run(&dump->capture)->command);
}

void ht_write_dump(FILE *out, const struct ht_dump *dump, const struct ht_stacks *stacks, struct ht_terminal terminal) {
    struct ht_screen screen = {out, terminal};
    int64_t task_count = 0;
    ht_vector_each (tasks, &dump->tasks)
        task_count += tasks->count;
    ht_auto_free char *rest =
        ht_format("(pid %d) has %s%s%s", dump->pid, ht_counted((int64_t)dump->threads.count, "thread").text,
                  task_count ? " and " : "", task_count ? ht_counted(task_count, "suspended task").text : "");
    ht_screen_put(&screen, HT_TONE_PLAIN, "heaptide: ");
    ht_screen_put_cut(&screen, HT_TONE_STRONG, ht_without_program_folder(command_of(dump)), terminal.columns / 2);
    ht_screen_words(&screen, HT_TONE_PLAIN, HT_MARGIN, rest);
    ht_screen_new_line(&screen);
    ht_vector_each (thread, &dump->threads) {
        ht_screen_new_line(&screen);
        ht_screen_phrase(&screen, HT_TONE_STRONG, "thread %d %s", thread->tid,
                         ht_capture_string(&dump->capture, thread->name));
        ht_screen_phrase(&screen, HT_TONE_PLAIN, "%s", state_names[thread->state]);
        show_stack(&screen, stacks, thread->node);
    }
    ht_vector_each (tasks, &dump->tasks) {
        ht_screen_new_line(&screen);
        ht_screen_phrase(&screen, HT_TONE_STRONG, "%s", ht_counted(tasks->count, "suspended task").text);
        show_stack(&screen, stacks, tasks->node);
    }
    ht_show_remarks(&screen, &dump->capture, &(ht_notes){0});
}

static void write_stack(struct ht_json *json, const struct ht_stacks *stacks, uint32_t node) {
    ht_auto_vector ht_ids ids = places_of(stacks, node);
    ht_json_stack(json, &stacks->places, &ids);
}

void ht_write_dump_json(FILE *out, const struct ht_dump *dump, const struct ht_stacks *stacks) {
    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_integer(&json, "pid", dump->pid);
    ht_json_string(&json, "command", command_of(dump));
    ht_json_open(&json, "threads", '[');
    ht_vector_each (thread, &dump->threads) {
        ht_json_open(&json, NULL, '{');
        ht_json_integer(&json, "tid", thread->tid);
        ht_json_string(&json, "name", ht_capture_string(&dump->capture, thread->name));
        ht_json_string(&json, "state", state_names[thread->state]);
        write_stack(&json, stacks, thread->node);
        ht_json_close(&json, '}');
    }
    ht_json_close(&json, ']');
    ht_json_open(&json, "tasks", '[');
    ht_vector_each (tasks, &dump->tasks) {
        ht_json_open(&json, NULL, '{');
        ht_json_integer(&json, "count", tasks->count);
        write_stack(&json, stacks, tasks->node);
        ht_json_close(&json, '}');
    }
    ht_json_close(&json, ']');
    ht_json_remarks(&json, &dump->capture, &(ht_notes){0});
    ht_json_close(&json, '}');
}
