#include "capture/folding.h"

#include "base/dictionary.h"
#include "base/hash.h"
#include "base/map.h"
#include "capture/life_curves.h"
#include "capture/rss_scans.h"
#include "capture/snapshots.h"
#include "capture/timeline.h"

// Threads may be named after their process, and then their rows would never come together.
enum { MOST_THREAD_NAMES = 32 };

enum similarity { SAME_COMMAND, SAME_PROGRAM, ANY_COMMAND };

// Processes that may be folded together.
struct group {
    struct group_key {
        uint32_t ending, code, has_end, left_early, counts_at_end;
        uint32_t command; // In `commands`.
    } key;
    int64_t count;
    uint32_t image; // Of its fold, once there is one.
};

struct folding {
    struct ht_capture *capture;
    size_t process_count, image_count; // Before any fold was added.
    uint32_t *last_images;
    HT_VECTOR(struct group) groups;
    struct ht_map group_ids;
    struct ht_dictionary commands;
    bool *is_old;              // For each image.
    uint32_t *fold_of_old;     // For each process, the image that takes in its old ones, or 0.
    uint32_t *fold_of_process; // The fold's image, or 0.
    uint32_t *new_images;      // For each image its fold's, or its own id.
    uint32_t *largest;         // For each fold, its image with the highest peak.
};

static char *command_for(const char *command, enum similarity similarity) {
    if (similarity == SAME_COMMAND)
        return ht_copy_text(command);
    const char *quote_end = *command == '\'' ? strchr(command + 1, '\'') : NULL;
    int length = (int)(quote_end ? (size_t)(quote_end + 1 - command) : strcspn(command, " "));
    return similarity == ANY_COMMAND || *command == '[' ? ht_copy_text("[other commands]")
                                                        : ht_format("%.*s ...", length, command);
}

static uint32_t join_group(struct folding *folding, size_t id, enum similarity similarity) {
    const struct ht_process *process = &folding->capture->processes.items[id];
    const struct ht_image *image = &folding->capture->images.items[folding->last_images[id]];
    ht_auto_free char *command = command_for(ht_capture_string(folding->capture, process->command), similarity);
    struct group wanted = {{process->ending, process->code, image->has_end, image->left_early, image->counts_at_end,
                            ht_dictionary_add(&folding->commands, command)}};
    uint32_t *place =
        ht_map_insert_record(&folding->group_ids, folding->groups.items + 1, sizeof wanted, &wanted, sizeof wanted.key);
    if (!*place)
        *place = (uint32_t)ht_vector_push(&folding->groups, wanted);
    folding->groups.items[*place].count += ht_min(ht_process_count(process), (int64_t)UINT32_MAX);
    return *place;
}

static void add_fold(const struct folding *folding, struct group *group) {
    struct ht_capture *capture = folding->capture;
    uint32_t command =
        ht_capture_add_string(capture, ht_dictionary_text(&folding->commands, group->key.command), SIZE_MAX);
    struct ht_process process = {.command = command, .ending = group->key.ending, .code = group->key.code};
    struct ht_image image = {(uint32_t)ht_vector_push(&capture->processes, process),
                             command,
                             group->key.has_end,
                             group->key.left_early,
                             .start_ns = INT64_MAX,
                             .counts_at_end = group->key.counts_at_end};
    group->image = (uint32_t)ht_vector_push(&capture->images, image);
}

// Gives folds to the largest groups that have none. A process that is alone in its group waits for a wider one.
static void add_folds(struct folding *folding, size_t most, int64_t least_count) {
    for (; most; most--) {
        struct group *best = NULL;
        for (size_t id = 1; id < folding->groups.count; id++) {
            struct group *group = &folding->groups.items[id];
            if (!group->image && group->count >= least_count && (!best || group->count > best->count))
                best = group;
        }
        if (!best)
            return;
        add_fold(folding, best);
    }
}

static void choose_folds(struct folding *folding, const bool *is_marked, size_t most_folds) {
    ht_auto_free uint32_t *groups = ht_new(uint32_t, folding->process_count);
    for (enum similarity similarity = SAME_COMMAND; similarity <= ANY_COMMAND; similarity++) {
        for (size_t id = 1; id < folding->process_count; id++)
            groups[id] = is_marked[id] && !folding->fold_of_process[id] ? join_group(folding, id, similarity) : 0;
        add_folds(folding, similarity == ANY_COMMAND ? SIZE_MAX : most_folds, similarity == SAME_COMMAND ? 2 : 1);
        for (size_t id = 1; id < folding->process_count; id++)
            if (groups[id])
                folding->fold_of_process[id] = folding->groups.items[groups[id]].image;
        ht_vector_each (group, &folding->groups)
            group->count = 0;
    }
}

size_t ht_mark_old_images(const struct ht_capture *capture, size_t most, const struct ht_pins *pins, bool *is_old) {
    ht_auto_free size_t *later_counts = ht_new(size_t, capture->processes.count);
    ht_auto_free uint32_t *last_images = ht_last_images(capture);
    size_t count = 0;
    // The run's first image is known by its id.
    for (size_t id = capture->images.count - 1; id >= ht_max(pins->images, 2); id--) {
        const struct ht_image *image = &capture->images.items[id];
        bool has_left = image->left_early && last_images[image->process] != id;
        if (!has_left || later_counts[image->process]++ < most)
            continue;
        count++;
        if (is_old)
            is_old[id] = true;
    }
    return count;
}

static void add_folds_of_old_images(struct folding *folding) {
    struct ht_capture *capture = folding->capture;
    for (size_t id = 1; id < folding->image_count; id++) {
        struct ht_image image = capture->images.items[id];
        if (!folding->is_old[id] || folding->fold_of_process[image.process] || folding->fold_of_old[image.process])
            continue;
        struct ht_image fold = {image.process, image.command, true, true, .start_ns = INT64_MAX};
        folding->fold_of_old[image.process] = (uint32_t)ht_vector_push(&capture->images, fold);
    }
}

static uint32_t fold_of_image(const struct folding *folding, uint32_t id) {
    uint32_t process = folding->capture->images.items[id].process;
    if (id >= folding->image_count)
        return 0;
    uint32_t fold = folding->fold_of_process[process];
    return fold || !folding->is_old[id] ? fold : folding->fold_of_old[process];
}

// 0 is "still running".
static int64_t later_end(int64_t a_ns, int64_t b_ns) {
    return a_ns && b_ns ? ht_max(a_ns, b_ns) : 0;
}

static void add_process(struct ht_process *fold, const struct ht_process *process) {
    if (!fold->folded_count) {
        uint32_t command = fold->command;
        *fold = *process;
        fold->pid = 0;
        fold->command = command;
        fold->folded_count = ht_process_count(process);
        return;
    }
    fold->folded_count = ht_plus(fold->folded_count, ht_process_count(process));
    fold->parent_pid = fold->parent_pid == process->parent_pid ? fold->parent_pid : 0;
    fold->host = fold->host == process->host ? fold->host : 0;
    fold->start_ns = ht_min(fold->start_ns, process->start_ns);
    fold->end_ns = later_end(fold->end_ns, process->end_ns);
    fold->peak_resident_bytes = ht_max(fold->peak_resident_bytes, process->peak_resident_bytes);
}

static void add_image(struct folding *folding, uint32_t id) {
    struct ht_image *images = folding->capture->images.items;
    const struct ht_image *image = &images[id];
    struct ht_image *fold = &images[folding->new_images[id]];
    uint32_t *largest = &folding->largest[folding->new_images[id]];
    fold->end_ns = *largest ? later_end(fold->end_ns, image->end_ns) : image->end_ns;
    fold->start_ns = ht_min(fold->start_ns, image->start_ns);
    fold->earlier_bytes = ht_plus(fold->earlier_bytes, image->earlier_bytes);
    fold->life_count = ht_plus(fold->life_count, image->life_count);
    fold->lived_ns = ht_plus(fold->lived_ns, image->lived_ns);
    if (!*largest || image->peak_bytes > fold->peak_bytes) {
        *largest = id;
        fold->peak_bytes = image->peak_bytes;
        fold->peak_ns = image->peak_ns;
    }
}

static void fold_records(struct folding *folding) {
    struct ht_capture *capture = folding->capture;
    for (size_t id = 1; id < folding->process_count; id++)
        if (folding->fold_of_process[id])
            add_process(&capture->processes.items[capture->images.items[folding->fold_of_process[id]].process],
                        &capture->processes.items[id]);
    for (uint32_t id = 1; id < capture->images.count; id++) {
        uint32_t fold = fold_of_image(folding, id);
        folding->new_images[id] = fold ? fold : id;
        if (fold)
            add_image(folding, id);
    }
}

static bool is_member(const struct folding *folding, uint32_t image) {
    return folding->new_images[image] != image;
}

// Readers forget the untouched bytes of an image that has left. A fold stays, so there they are taken back.
static void take_back_untouched(const struct folding *folding) {
    struct ht_capture *capture = folding->capture;
    ht_auto_free int64_t *bytes = ht_new(int64_t, capture->rows.count);
    ht_vector_each (step, &capture->steps)
        if (step->series == HT_SERIES_UNTOUCHED)
            bytes[step->row] = ht_plus(bytes[step->row], step->change.value);
    ht_auto_vector HT_VECTOR(struct ht_step) steps = {0};
    for (uint32_t row = 1; row < capture->rows.count; row++) {
        uint32_t id = capture->rows.items[row].image;
        const struct ht_image *image = &capture->images.items[id];
        if (bytes[row] && is_member(folding, id) && image->left_early)
            ht_vector_push(&steps,
                           (struct ht_step){image->end_ns, HT_SERIES_UNTOUCHED, row, {ht_minus(0, bytes[row])}});
    }
    ht_timeline_insert_steps(capture, steps.items, steps.count);
}

static void move_rows(const struct folding *folding, struct ht_renumbering *renumbering) {
    struct ht_capture *capture = folding->capture;
    size_t most_threads = capture->threads.count + capture->images.count * (MOST_THREAD_NAMES + 1);
    ht_auto_free bool *thread_stays = memset(ht_new(bool, most_threads), true, most_threads);
    ht_auto_map struct ht_map threads = {0};
    ht_auto_free size_t *name_counts = ht_new(size_t, capture->images.count);
    uint32_t others = ht_capture_add_string(capture, HT_OTHER_THREADS, SIZE_MAX);
    ht_vector_each (row, &capture->rows) {
        if (!is_member(folding, row->image))
            continue;
        uint32_t fold = folding->new_images[row->image], name = capture->threads.items[row->thread].name;
        if (row->image != folding->largest[fold])
            row->peak = (struct ht_tally){0};
        if (row->image != folding->last_images[capture->images.items[row->image].process])
            row->end = (struct ht_tally){0};
        if (strcmp(ht_capture_string(capture, name), HT_OTHER_THREADS) == 0 ||
            (!ht_map_get(&threads, ht_pair(fold, name)) && name_counts[fold]++ >= MOST_THREAD_NAMES))
            name = others;
        uint32_t *thread = ht_map_insert(&threads, ht_pair(fold, name));
        *thread = *thread ? *thread : (uint32_t)ht_vector_push(&capture->threads, (struct ht_capture_thread){name});
        thread_stays[row->thread] = false;
        row->image = fold;
        row->thread = *thread;
    }
    ht_keep_records(capture, HT_TABLE_THREADS, thread_stays, renumbering);
}

static void fold_size_bins(const struct folding *folding, struct ht_renumbering *renumbering) {
    struct ht_capture *capture = folding->capture;
    ht_auto_map struct ht_map known = {0};
    ht_auto_free bool *stays = ht_new(bool, capture->size_bins.count);
    for (uint32_t id = 1; id < capture->size_bins.count; id++) {
        struct ht_size_bin *bin = &capture->size_bins.items[id];
        bin->image = folding->new_images[bin->image];
        uint32_t *first = ht_map_insert(&known, ht_pair(bin->image, bin->power));
        struct ht_tally *sum = &capture->size_bins.items[*first].allocated;
        stays[id] = !*first;
        if (*first)
            *sum = ht_tally_plus(*sum, bin->allocated);
        else
            *first = id;
    }
    ht_keep_records(capture, HT_TABLE_SIZE_BINS, stays, renumbering);
}

// The images of one process follow one another, so their readings are true of their fold too.
static void fold_readings(const struct folding *folding) {
    struct ht_capture *capture = folding->capture;
    ht_vector_keep(reading, &capture->readings,
                   !folding->fold_of_process[capture->images.items[reading->image].process]);
    ht_vector_each (reading, &capture->readings)
        reading->image = folding->new_images[reading->image];
}

static void drop_members(const struct folding *folding, struct ht_renumbering *renumbering) {
    struct ht_capture *capture = folding->capture;
    ht_auto_free bool *image_stays = ht_new(bool, capture->images.count);
    for (uint32_t id = 1; id < capture->images.count; id++)
        image_stays[id] = !is_member(folding, id);
    ht_keep_snapshots_of(capture, image_stays);
    ht_keep_records(capture, HT_TABLE_IMAGES, image_stays, renumbering);
    ht_auto_free bool *process_stays = ht_new(bool, capture->processes.count);
    for (size_t id = 1; id < capture->processes.count; id++)
        process_stays[id] = id >= folding->process_count || !folding->fold_of_process[id];
    ht_keep_records(capture, HT_TABLE_PROCESSES, process_stays, renumbering);
}

void ht_fold_processes(struct ht_capture *capture, const bool *is_marked, size_t most_folds, const struct ht_pins *pins,
                       struct ht_renumbering *renumbering) {
    HT_ASSERT(!is_marked[ht_capture_run(capture)->first_process]);
    ht_add_life_curves(capture, INT64_MAX);
    ht_auto_free uint32_t *last_images = ht_last_images(capture),
                          *fold_of_process = ht_new(uint32_t, capture->processes.count),
                          *fold_of_old = ht_new(uint32_t, capture->processes.count);
    ht_auto_free bool *is_old = ht_new(bool, capture->images.count);
    struct folding folding = {capture,        capture->processes.count, capture->images.count,
                              last_images,    .is_old = is_old,         fold_of_old,
                              fold_of_process};
    ht_vector_resize(&folding.groups, 1);
    ht_mark_old_images(capture, most_folds, pins, is_old);
    choose_folds(&folding, is_marked, most_folds);
    add_folds_of_old_images(&folding);
    folding.new_images = ht_new(uint32_t, capture->images.count);
    folding.largest = ht_new(uint32_t, capture->images.count);
    fold_records(&folding);

    take_back_untouched(&folding);
    move_rows(&folding, renumbering);
    ht_auto_free bool *is_fold = ht_new(bool, capture->images.count);
    memset(is_fold + folding.image_count, true, capture->images.count - folding.image_count);
    ht_sum_equal_rows(capture, 1, is_fold, renumbering);
    ht_sum_life_curves(capture, folding.new_images);
    ht_fold_rss_scans(capture, folding.new_images, folding.image_count);
    fold_size_bins(&folding, renumbering);
    fold_readings(&folding);
    drop_members(&folding, renumbering);

    ht_dictionary_free(&folding.commands);
    ht_vector_free(&folding.groups);
    ht_map_free(&folding.group_ids);
    ht_free_all(folding.new_images, folding.largest);
}
