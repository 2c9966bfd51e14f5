#include "recorder/tree/wrappers.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "capture/life_curves.h"

struct member {
    const struct ht_process *process;
    struct ht_image *image; // Its last.
    uint32_t parent;        // 0 if that was folded or not recorded.
    size_t image_count;
    int64_t peak_bytes, end_bytes, end_ns;
    bool is_python, is_wrapper, is_wrapped; // It is wrapped if all its known ancestors are wrappers.
};

// The base name of the command's next word, which may be quoted. The caller frees it.
static char *take_name(const char **command) {
    bool is_quoted = **command == '\'';
    const char *start = *command + is_quoted;
    size_t length = strcspn(start, is_quoted ? "'" : " ");
    *command = start + length + strspn(start + length, is_quoted ? "'" : "");
    *command += **command == ' ';
    ht_auto_free char *word = ht_format("%.*s", (int)length, start);
    return ht_copy_text(ht_base_name(word));
}

// A list is needed for the wrappers that are written in Python, or may be larger than their programs.
static void classify_by_name(struct member *member, const char *command) {
    static const char wrappers[] =
        " sh ash bash csh dash fish ksh tcsh zsh cargo cmake ctest gmake just make meson ninja "
        "conda hatch mamba micromamba nox pdm pipenv pipx pixi poe poetry rye tox uv uvx "
        "dumb-init flock runuser su sudo time timeout tini xargs xvfb-run ";
    char *name = take_name(&command);
    member->is_python = ht_starts_with(name, "python");
    for (bool is_before_script = member->is_python; is_before_script; is_before_script = *name == '-') {
        free(name);
        name = take_name(&command);
    }
    ht_auto_free char *word = ht_format(" %s ", name);
    member->is_wrapper = !strchr(name, ' ') && strstr(wrappers, word);
    free(name);
}

// Any native process is a wrapper if it starts a far larger program, and ends soon after that.
static bool wraps(const struct ht_capture *capture, const struct member *parent, const struct member *child) {
    bool has_run_program = child->image_count > 1 || strcmp(ht_capture_string(capture, child->process->command),
                                                            ht_capture_string(capture, parent->process->command)) != 0;
    int64_t soon_ns = ht_max(HT_SECOND, (parent->end_ns - parent->process->start_ns) / 10);
    return !parent->is_python && has_run_program && (child->is_wrapper || child->peak_bytes / 2 > parent->peak_bytes) &&
           parent->end_ns - child->end_ns < soon_ns;
}

// For each process. The caller frees them.
static struct member *describe(const struct ht_capture *capture) {
    struct member *members = ht_new(struct member, capture->processes.count);
    ht_auto_free uint32_t *last_images = ht_last_images(capture);
    ht_auto_map struct ht_map by_pid = {0};
    for (uint32_t id = 1; id < capture->processes.count; id++) {
        const struct ht_process *process = &capture->processes.items[id];
        members[id] =
            (struct member){process, &capture->images.items[last_images[id]], ht_map_get(&by_pid, process->parent_pid),
                            .end_ns = process->end_ns ? process->end_ns : ht_capture_run(capture)->duration_ns};
        members[id].peak_bytes = members[id].image->peak_bytes;
        classify_by_name(&members[id], ht_capture_string(capture, process->command));
        if (process->pid)
            *ht_map_insert(&by_pid, process->pid) = id;
    }
    ht_vector_each (image, &capture->images)
        members[image->process].image_count++;
    ht_vector_each (row, &capture->rows) {
        const struct ht_image *image = &capture->images.items[row->image];
        if (members[image->process].image == image)
            members[image->process].end_bytes = ht_plus(members[image->process].end_bytes, row->end.bytes);
    }
    // A parent's id is below its children's.
    for (size_t id = capture->processes.count - 1; id; id--)
        if (members[id].parent)
            members[members[id].parent].is_wrapper |= wraps(capture, &members[members[id].parent], &members[id]);
    for (size_t id = 1; id < capture->processes.count; id++) {
        const struct member *parent = &members[members[id].parent];
        members[id].is_wrapped = !members[id].parent || (parent->is_wrapper && parent->is_wrapped);
    }
    return members;
}

static bool is_program(const struct member *member) {
    return member->is_wrapped && !member->is_wrapper && member->process->pid && member->image_count;
}

// Of the programs whose peak is a tenth of the highest or more, the one that held most at its end. NULL if there is
// none.
static const struct member *main_program(const struct member *members, size_t count) {
    int64_t highest_bytes = 0;
    for (size_t id = 1; id < count; id++)
        highest_bytes = is_program(&members[id]) ? ht_max(highest_bytes, members[id].peak_bytes) : highest_bytes;
    const struct member *best = NULL;
    for (const struct member *member = members + 1; member < members + count; member++)
        if (is_program(member) && member->peak_bytes >= highest_bytes / 10 &&
            (!best || member->end_bytes >= best->end_bytes))
            best = member;
    return best;
}

// Programs that ran one after another never held their memory at once, so only one of them counts. Those that ran
// beside it for most of its life, as in a pipeline, count too.
void ht_mark_wrapped_programs(struct ht_capture *capture, struct ht_writer *writer) {
    ht_auto_free struct member *members = describe(capture);
    const struct member *first = &members[ht_capture_run(capture)->first_process];
    bool has_ended = first->process->end_ns && first->process->ending != HT_ENDING_STOPPED;
    const struct member *program =
        first->is_wrapper && has_ended ? main_program(members, capture->processes.count) : NULL;
    for (const struct member *member = members + 1; program && member < members + capture->processes.count; member++) {
        int64_t shared_ns =
            ht_min(member->end_ns, program->end_ns) - ht_max(member->process->start_ns, program->process->start_ns);
        if (is_program(member) && member->image->left_early &&
            (member == program || shared_ns > (program->end_ns - program->process->start_ns) / 2)) {
            member->image->counts_at_end = true;
            ht_writer_touch(writer, HT_TABLE_IMAGES, (uint32_t)(member->image - capture->images.items));
        }
    }
}
