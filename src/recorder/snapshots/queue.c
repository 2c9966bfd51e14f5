#include "recorder/snapshots/queue.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/proc.h"
#include "recorder/ledger/snapshots.h"
#include "recorder/snapshots/room.h"

enum { MOST_AT_WORK = 2, MOST_CLONES = 64 };

// A heap that is climbing fast outdoes its last height within this time.
#define SETTLING_NS (20 * HT_MILLISECOND)

// One warning stands for all the snapshots that were lost for one cause.
struct ht_snapshot_loss {
    char cause[256];
    uint32_t warning;
    size_t count;
    int first_pid;
    int64_t first_ns;
};

void ht_snapshot_queue_deinit(struct ht_snapshot_queue *queue) {
    ht_vector_each (clone, &queue->clones)
        ht_clone_destroy(*clone);
    ht_vector_free(&queue->clones);
    ht_vector_free(&queue->losses);
}

void ht_snapshot_queue_note_loss(struct ht_snapshot_queue *queue, int pid, int64_t time_ns, const char *cause) {
    enum { MOST_CAUSES = 8 };
    ht_fail(&queue->last_loss, "%s", cause);
    struct ht_snapshot_loss *loss = NULL;
    ht_vector_each (each, &queue->losses)
        loss = strncmp(each->cause, cause, sizeof each->cause - 1) == 0 ? each : loss;
    if (queue->is_quiet || (!loss && queue->losses.count == MOST_CAUSES))
        return;
    if (!loss) {
        size_t index = ht_vector_push(&queue->losses, (struct ht_snapshot_loss){.first_pid = pid, .first_ns = time_ns});
        loss = &queue->losses.items[index];
        memcpy(loss->cause, cause, strnlen(cause, sizeof loss->cause - 1));
    }
    ht_auto_free char *others = loss->count++ ? ht_format(", and %zu more", loss->count - 1) : NULL;
    loss->warning =
        ht_interner_rewarn(queue->interner, loss->warning, "skipped a snapshot of process %d at %.1f s%s: %s",
                           loss->first_pid, ht_seconds(loss->first_ns), others ? others : "", loss->cause);
}

static struct ht_ledger_reader *reader_of(const struct ht_snapshot_queue *queue, uint64_t ledger_id) {
    ht_vector_each (reader, queue->readers)
        if ((*reader)->ledger_id == ledger_id)
            return *reader;
    return NULL;
}

// A process that is only looked at has no image yet.
static uint32_t latest_image(struct ht_capture *capture, uint32_t process) {
    for (size_t image = capture->images.count - 1; image; image--)
        if (capture->images.items[image].process == process)
            return (uint32_t)image;
    return (uint32_t)ht_vector_push(&capture->images,
                                    (struct ht_image){process, capture->processes.items[process].command});
}

// Its process may have gone by now, or have another recorder.
static void identify(const struct ht_snapshot_queue *queue, struct ht_clone *clone, int own_pid) {
    struct ht_capture *capture = queue->interner->capture;
    struct ht_ledger_reader *reader = reader_of(queue, clone->ledger_id);
    uint32_t process = reader ? reader->process : ht_map_get(&queue->processes->by_own_pid, (uint32_t)own_pid);
    process = process ? process : ht_capture_run(capture)->first_process;
    clone->image = reader ? reader->rows.image : latest_image(capture, process);
    clone->pid = (int)capture->processes.items[process].pid;
    clone->clone_pid = clone->pid == own_pid ? clone->header.clone_pid : 0;
    clone->root = open(ht_proc_path(clone->pid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    clone->rows.stacks = (struct ht_ledger_stacks){queue->interner, .pid = clone->pid};
    clone->rows.start.root = queue->processes->states.items[process].start_root;
    if (!reader)
        return;
    if (clone->clone_pid > 0)
        ht_vector_push(&reader->clones, (uint32_t)clone->clone_pid);
    clone->pool_bytes = reader->rows.pool_bytes;
    clone->rows.stacks.loaded_ns = reader->rows.stacks.loaded_ns;
    ht_vector_each (frame, &reader->rows.start.inherited)
        ht_vector_push(&clone->rows.start.inherited, *frame);
}

static void drop(struct ht_snapshot_queue *queue, size_t index) {
    struct ht_clone **clones = queue->clones.items;
    ht_clone_destroy(clones[index]);
    memmove((void *)&clones[index], (void *)&clones[index + 1], (--queue->clones.count - index) * sizeof *clones);
}

// A height that is being walked is worth finishing while the heap climbs on, since the next may find no room.
static bool outdoes(const struct ht_clone *later, const struct ht_clone *earlier) {
    int64_t bytes = earlier->header.heap_bytes;
    bool climbs_on = later->header.cause == HT_CAUSE_HEIGHT && later->header.heap_bytes > bytes + bytes / 100;
    return earlier->ledger_id == later->ledger_id && earlier->header.cause == HT_CAUSE_HEIGHT &&
           later->header.heap_bytes >= bytes - bytes / 50 &&
           (earlier->stage == HT_STAGE_WAITING || (earlier->stage == HT_STAGE_WALKING && !climbs_on));
}

static int64_t size_of(const struct ht_clone *clone) {
    return clone->header.heap_bytes + clone->header.earlier_bytes;
}

static void shed_smallest(struct ht_snapshot_queue *queue) {
    struct ht_clone *smallest = NULL;
    ht_vector_each (clone, &queue->clones)
        if ((*clone)->stage == HT_STAGE_WAITING && (!smallest || size_of(*clone) < size_of(smallest)))
            smallest = *clone;
    if (smallest)
        ht_clone_fail(smallest, "too many larger ones were waiting");
}

static int64_t room_for(const struct ht_clone *clone) {
    return ht_snapshot_room_bytes(clone->clone_pid ? clone->clone_pid : clone->pid);
}

void ht_snapshot_queue_admit(struct ht_snapshot_queue *queue, const struct ht_arrival *arrival, int64_t now_ns) {
    struct ht_clone *clone = ht_clone_create(arrival->connection, arrival->fd);
    if (!clone)
        return;
    queue->arrived_count++;
    queue->last_request_id = clone->header.request_id ? clone->header.request_id : queue->last_request_id;
    queue->has_child_clones |= clone->header.stays_child != 0;
    clone->ledger_id = arrival->greeting.ledger_id;
    clone->time_ns = ht_run_time(queue->origin_ns, clone->header.time_ns, 0, now_ns);
    clone->ready_ns = now_ns + SETTLING_NS;
    identify(queue, clone, arrival->greeting.pid);
    if (room_for(clone) < ht_snapshot_need_bytes(&clone->header))
        ht_clone_fail(clone, "%s", ht_refusal_text(HT_REFUSED_NO_ROOM));
    for (size_t i = queue->clones.count; clone->stage == HT_STAGE_WAITING && i--;) {
        if (!outdoes(clone, queue->clones.items[i]))
            continue;
        // A heap that keeps climbing may never stop before it is killed.
        if (queue->clones.items[i]->stage == HT_STAGE_WAITING)
            clone->ready_ns = ht_min(clone->ready_ns, queue->clones.items[i]->ready_ns);
        drop(queue, i);
    }
    ht_vector_push(&queue->clones, clone);
    if (queue->clones.count > MOST_CLONES)
        shed_smallest(queue);
}

void ht_snapshot_queue_cancel(struct ht_snapshot_queue *queue, const char *cause) {
    ht_vector_each (clone, &queue->clones)
        if ((*clone)->stage <= HT_STAGE_WALKING)
            ht_clone_fail(*clone, "%s", cause);
}

// The clones of a tree are nearly always under one limit, so each look is at the largest.
static void watch_room(struct ht_snapshot_queue *queue, int64_t now_ns) {
    struct ht_clone *largest = NULL;
    ht_vector_each (clone, &queue->clones)
        if ((*clone)->stage <= HT_STAGE_WALKING && (!largest || size_of(*clone) > size_of(largest)))
            largest = *clone;
    if (!largest || now_ns < queue->room_due_ns)
        return;
    queue->room_due_ns = now_ns + HT_SNAPSHOT_WATCH_NS / 2;
    if (room_for(largest) < 0)
        ht_snapshot_queue_cancel(queue, ht_refusal_text(HT_REFUSED_NO_ROOM));
}

static void start_walks(struct ht_snapshot_queue *queue, int64_t now_ns) {
    size_t at_work = 0;
    int64_t promised_bytes = 0;
    bool has_height_at_work = false;
    ht_vector_each (each, &queue->clones) {
        struct ht_clone *clone = *each;
        bool is_height = clone->header.cause == HT_CAUSE_HEIGHT;
        int64_t need_bytes = ht_snapshot_need_bytes(&clone->header);
        // Heights take one core at most from the program.
        if (clone->stage == HT_STAGE_WAITING && at_work < MOST_AT_WORK &&
            (!is_height || (!has_height_at_work && now_ns >= clone->ready_ns))) {
            if (room_for(clone) >= promised_bytes + need_bytes)
                ht_clone_start_walk(clone, now_ns);
            else if (!at_work)
                ht_clone_fail(clone, "%s", ht_refusal_text(HT_REFUSED_NO_ROOM));
        }
        if (clone->stage == HT_STAGE_WALKING || clone->stage == HT_STAGE_ANALYSING) {
            at_work++;
            promised_bytes += need_bytes;
            has_height_at_work |= is_height;
        }
    }
}

// Of memory that the agent has not counted, the walk finds only Python's objects.
static int64_t unseen_bytes_of(const struct ht_clone *clone) {
    int64_t seen_bytes = clone->tree->records.snapshots.items[1].bytes;
    return clone->pool_bytes + (clone->header.earlier_bytes ? ht_max(size_of(clone) - seen_bytes, 0) : 0);
}

static void add_to_capture(struct ht_snapshot_queue *queue, struct ht_clone *clone, int64_t now_ns) {
    static const uint32_t reasons[] = {
        [HT_CAUSE_HEIGHT] = HT_SNAPSHOT_HEIGHT, [HT_CAUSE_END] = HT_SNAPSHOT_END, [HT_CAUSE_ASKED] = HT_SNAPSHOT_ASKED};
    ht_add_snapshot(queue->interner, clone->header.records_end ? &clone->rows : NULL, clone->tree,
                    (struct ht_snapshot){.image = clone->image,
                                         .reason = reasons[clone->header.cause],
                                         .time_ns = clone->time_ns,
                                         .unseen_bytes = unseen_bytes_of(clone),
                                         .pause_ns = clone->header.pause_ns});
    queue->added_count++;
    struct ht_ledger_reader *reader = reader_of(queue, clone->ledger_id);
    if (reader)
        ht_store(reader->map.memory.header->snapshots.walk_ns, now_ns - clone->walk_began_ns);
}

void ht_snapshot_queue_advance(struct ht_snapshot_queue *queue, int64_t now_ns) {
    ht_vector_each (clone, &queue->clones)
        ht_clone_advance(*clone, now_ns);
    watch_room(queue, now_ns);
    start_walks(queue, now_ns);
    for (size_t i = 0; i < queue->clones.count;) {
        struct ht_clone *clone = queue->clones.items[i];
        queue->failed_walks += clone->has_failed_walk;
        if (clone->stage == HT_STAGE_DONE)
            add_to_capture(queue, clone, now_ns);
        else if (clone->stage == HT_STAGE_FAILED)
            ht_snapshot_queue_note_loss(queue, clone->pid, clone->time_ns, clone->error.message);
        if (clone->stage >= HT_STAGE_DONE)
            drop(queue, i);
        else
            i++;
    }
}

// Making a clone takes memory for its page tables before the recorder can judge it.
static void set_ceiling(struct ht_ledger_reader *reader) {
    int64_t room_bytes = ht_snapshot_room_bytes(reader->pid) - reader->resident_bytes / 256;
    int64_t ceiling_bytes = ht_ledger_reader_live_bytes(reader) + room_bytes;
    ht_store(reader->map.memory.header->snapshots.ceiling_bytes, ht_max(ceiling_bytes, 1));
}

void ht_snapshot_queue_visit_ledgers(struct ht_snapshot_queue *queue, int64_t now_ns) {
    bool are_ceilings_due = now_ns >= queue->ceilings_due_ns;
    if (are_ceilings_due)
        queue->ceilings_due_ns = now_ns + 50 * HT_MILLISECOND + (int64_t)queue->readers->count * 10 * HT_MILLISECOND;
    ht_vector_each (each, queue->readers) {
        struct ht_ledger_reader *reader = *each;
        struct ht_ledger_snapshots *shared = &reader->map.memory.header->snapshots;
        ht_vector_keep(clone, &reader->clones, ht_proc_has_memory((int)*clone));
        queue->tree_adopts_orphans |= ht_load(shared->adopts_orphans) != 0;
        if (queue->tree_adopts_orphans)
            ht_store(shared->tree_adopts_orphans, true);
        uint32_t refusal = ht_exchange(shared->refusal, 0);
        if (refusal)
            ht_snapshot_queue_note_loss(queue, reader->pid, now_ns, ht_refusal_text(refusal));
        if (are_ceilings_due)
            set_ceiling(reader);
    }
}
