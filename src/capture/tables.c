#include "capture/tables.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD(type, member, ...) {offsetof(struct type, member), sizeof(((struct type *)0)->member), __VA_ARGS__}
#define PLAIN(type, member) FIELD(type, member, HT_FIELD_PLAIN)
#define STEP(type, member) FIELD(type, member, HT_FIELD_STEP)
#define BESIDE(type, member) FIELD(type, member, HT_FIELD_BESIDE)
#define BELOW(type, member, bound) FIELD(type, member, HT_FIELD_PLAIN, HT_CHECK_BELOW, bound)
#define ID(type, member, table) FIELD(type, member, HT_FIELD_STEP, HT_CHECK_ID, HT_TABLE_##table)
#define PLAIN_ID(type, member, table) FIELD(type, member, HT_FIELD_PLAIN, HT_CHECK_ID, HT_TABLE_##table)
#define USAGE(type)                                                                                                    \
    STEP(type, usage.time_ns), STEP(type, usage.heap_bytes), STEP(type, usage.resident_bytes),                         \
        BESIDE(type, usage.heap_high_bytes), BESIDE(type, usage.resident_high_bytes), STEP(type, usage.cpu_ns)
#define PART(name) STEP(ht_rss_scan, parts[HT_PART_##name])
#define AGE(part) BESIDE(ht_life_curve, bytes[part])
#define SHARER(index) PLAIN_ID(ht_holder, sharers[index], HOLDERS)
#define TABLE(member) #member, offsetof(struct ht_capture, member), sizeof(*((struct ht_capture *)0)->member.items)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
const struct ht_table_shape ht_tables[HT_TABLE_COUNT] = {
    [HT_TABLE_STRINGS] = {TABLE(strings), .has_bytes = true},
    [HT_TABLE_SYMBOLS] = {TABLE(symbols), .fields = {
        ID(ht_symbol, function, STRINGS), ID(ht_symbol, file, STRINGS), STEP(ht_symbol, line),
        ID(ht_symbol, source, STRINGS), PLAIN_ID(ht_symbol, inlined_into, SYMBOLS), BELOW(ht_symbol, is_coroutine, 2)}},
    [HT_TABLE_FRAMES] = {TABLE(frames), .fields = {
        BELOW(ht_frame, kind, HT_FRAME_KIND_COUNT), ID(ht_frame, symbol, SYMBOLS), PLAIN_ID(ht_frame, module, STRINGS),
        PLAIN_ID(ht_frame, build_id, STRINGS), PLAIN(ht_frame, address)}},
    [HT_TABLE_NODES] = {TABLE(nodes), .fields = {ID(ht_node, parent, NODES), PLAIN_ID(ht_node, frame, FRAMES)}},
    [HT_TABLE_THREADS] = {TABLE(threads), .fields = {ID(ht_capture_thread, name, STRINGS)}},
    [HT_TABLE_PROCESSES] = {TABLE(processes), .fields = {
        STEP(ht_process, pid), STEP(ht_process, parent_pid), ID(ht_process, command, STRINGS),
        BELOW(ht_process, ending, HT_ENDING_COUNT), PLAIN(ht_process, code), STEP(ht_process, start_ns),
        STEP(ht_process, end_ns), PLAIN(ht_process, peak_resident_bytes), ID(ht_process, host, STRINGS),
        PLAIN(ht_process, folded_count)}},
    [HT_TABLE_IMAGES] = {TABLE(images), .fields = {
        ID(ht_image, process, PROCESSES), ID(ht_image, command, STRINGS), BELOW(ht_image, has_end, 2),
        BELOW(ht_image, left_early, 2), STEP(ht_image, start_ns), STEP(ht_image, end_ns), PLAIN(ht_image, peak_bytes),
        STEP(ht_image, peak_ns), PLAIN(ht_image, earlier_bytes), PLAIN(ht_image, life_count),
        PLAIN(ht_image, lived_ns),
        BELOW(ht_image, counts_at_end, 2)}},
    [HT_TABLE_ROWS] = {TABLE(rows), .fields = {
        ID(ht_row, image, IMAGES), ID(ht_row, thread, THREADS), ID(ht_row, node, NODES),
        BELOW(ht_row, allocator, HT_ALLOCATOR_COUNT), PLAIN(ht_row, size_class), PLAIN(ht_row, peak.bytes),
        PLAIN(ht_row, peak.blocks), BESIDE(ht_row, tree_peak.bytes), BESIDE(ht_row, tree_peak.blocks),
        PLAIN(ht_row, end.bytes), PLAIN(ht_row, end.blocks)}},
    [HT_TABLE_WARNINGS] = {TABLE(warnings), .fields = {ID(ht_warning, text, STRINGS)}},
    [HT_TABLE_RUNS] = {TABLE(runs), .fields = {
        ID(ht_run, command, STRINGS), ID(ht_run, folder, STRINGS), BELOW(ht_run, level, HT_LEVEL_COUNT + 1),
        BELOW(ht_run, complete, 2), ID(ht_run, first_process, PROCESSES), PLAIN(ht_run, sample_bytes),
        PLAIN(ht_run, track_above_bytes), PLAIN(ht_run, start_unix_ns), PLAIN(ht_run, duration_ns),
        PLAIN(ht_run, peak_bytes), PLAIN(ht_run, peak_ns), PLAIN(ht_run, peak_resident_bytes),
        PLAIN(ht_run, symbols_ns), PLAIN(ht_run, cgroup_limit_bytes), PLAIN(ht_run, cgroup_oom_kills),
        BELOW(ht_run, log, HT_LOG_CUT + 1), PLAIN(ht_run, event_count), PLAIN(ht_run, cpu_rate),
        BELOW(ht_run, has_wall, 2), BELOW(ht_run, lacks_memory, 2), BELOW(ht_run, has_details, 2),
        BELOW(ht_run, was_attached, 2)}},
    [HT_TABLE_TICKS] = {TABLE(ticks), .has_bytes = true, .fields = {USAGE(ht_tick)}},
    [HT_TABLE_READINGS] = {TABLE(readings), .fields = {ID(ht_reading, image, IMAGES), USAGE(ht_reading)}},
    [HT_TABLE_STEPS] = {TABLE(steps), .fields = {
        STEP(ht_step, time_ns), PLAIN(ht_step, series), ID(ht_step, row, ROWS), PLAIN(ht_step, change.value),
        PLAIN(ht_step, change.count)}},
    [HT_TABLE_RSS_SCANS] = {TABLE(scans), .fields = {
        ID(ht_rss_scan, image, IMAGES), STEP(ht_rss_scan, time_ns), PART(HEAP), PART(ALLOCATOR), PART(ARENAS), PART(FILES),
        PART(STACKS), PART(SHARED), PART(PROFILER), PART(REST), STEP(ht_rss_scan, untouched_bytes),
        STEP(ht_rss_scan, mapped_file_bytes), STEP(ht_rss_scan, shared_bytes), STEP(ht_rss_scan, shared_file_bytes),
        PART(COPIED), STEP(ht_rss_scan, mapped_heap_bytes)}},
    [HT_TABLE_SIZE_BINS] = {TABLE(size_bins), .fields = {
        ID(ht_size_bin, image, IMAGES), BELOW(ht_size_bin, power, HT_SIZE_POWERS), PLAIN(ht_size_bin, allocated.bytes),
        PLAIN(ht_size_bin, allocated.blocks)}},
    [HT_TABLE_LIFE_CURVES] = {TABLE(life_curves), .fields = {
        ID(ht_life_curve, image, IMAGES), ID(ht_life_curve, row, ROWS), PLAIN(ht_life_curve, rising_count),
        PLAIN(ht_life_curve, bytes[0]), PLAIN(ht_life_curve, bytes[1]), AGE(2), AGE(3), AGE(4), AGE(5), AGE(6), AGE(7)}},
    [HT_TABLE_SNAPSHOTS] = {TABLE(snapshots), .fields = {
        ID(ht_snapshot, image, IMAGES), PLAIN(ht_snapshot, reason), STEP(ht_snapshot, time_ns),
        PLAIN(ht_snapshot, pause_ns), PLAIN(ht_snapshot, bytes), PLAIN(ht_snapshot, count),
        PLAIN(ht_snapshot, unseen_bytes), BELOW(ht_snapshot, has_python, 2), BELOW(ht_snapshot, knows_blocks, 2)}},
    [HT_TABLE_HOLDERS] = {TABLE(holders), .fields = {
        ID(ht_holder, snapshot, SNAPSHOTS), ID(ht_holder, parent, HOLDERS), PLAIN(ht_holder, kind),
        PLAIN_ID(ht_holder, name, STRINGS), PLAIN_ID(ht_holder, function, STRINGS), PLAIN_ID(ht_holder, file, STRINGS),
        PLAIN(ht_holder, line), PLAIN_ID(ht_holder, type, STRINGS), BELOW(ht_holder, repeats, 2), SHARER(0), SHARER(1),
        SHARER(2), SHARER(3), BELOW(ht_holder, has_more_sharers, 2), PLAIN(ht_holder, bytes), PLAIN(ht_holder, count)}},
    [HT_TABLE_HOLDER_TYPES] = {TABLE(holder_types), .fields = {
        ID(ht_holder_type, snapshot, SNAPSHOTS), ID(ht_holder_type, holder, HOLDERS),
        PLAIN_ID(ht_holder_type, name, STRINGS), PLAIN_ID(ht_holder_type, dtype, STRINGS),
        PLAIN_ID(ht_holder_type, shape, STRINGS), PLAIN(ht_holder_type, bytes), PLAIN(ht_holder_type, count)}},
    [HT_TABLE_HOLDER_STACKS] = {TABLE(holder_stacks), .fields = {
        ID(ht_holder_stack, holder, HOLDERS), PLAIN_ID(ht_holder_stack, node, NODES), PLAIN(ht_holder_stack, bytes)}},
};
// clang-format on
