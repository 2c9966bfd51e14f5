// Top stacks, the origin of a pointer, and the frames of a stack.
#include "api_calls.h"

enum { TABLE_LINE = __LINE__ + 2 };
STEP void *load_table(size_t size) {
    return keep(malloc(size));
}

STEP void load_rows(size_t count) {
    for (size_t i = 0; i < count; i++)
        hold(1000);
}

STEP void *descend(int depth) {
    return keep(depth ? descend(depth - 1) : load_table(MIB));
}

STEP void top_stacks_are_the_largest_first_and_scale_samples_up(void) {
    START();
    load_table(MIB);
    load_rows(20000);
    load_table(64 * MIB);
    free(load_table(100 * MIB));
    struct heaptide_stack top[8] = {0};
    EQUAL(api.top_stacks(top, 0, sizeof *top), 0);
    EQUAL(api.top_stacks(top, 1, sizeof *top), 1);
    CHECK(top[0].bytes == 64 * MIB && top[0].count == 1 && top[1].bytes == 0);
    EQUAL(api.top_stacks(top, COUNT(top), sizeof *top), 3);
    CHECK(stack_mentions(top[0].id, "load_table") && stack_mentions(top[1].id, "load_rows"));
    SAMPLED(top[1].bytes, 20000000);
    SAMPLED(top[1].count * 1000, 20000000);
    EQUAL(top[2].bytes, MIB);
}

static void load_a_table(__attribute__((unused)) size_t member) {
    load_table(MIB);
}

STEP void threads_with_one_stack_share_one_entry(void) {
    hire_crew();
    START();
    run_in_crew(load_a_table);
    struct heaptide_stack top[CREW];
    EQUAL(api.top_stacks(top, CREW, sizeof *top), 1);
    CHECK(top->bytes == CREW * MIB && top->count == CREW);
}

STEP void asking_for_stacks_and_names_leaves_the_figures_alone(void) {
    START();
    void *table = load_table(MIB);
    struct heaptide_stack top;
    EQUAL(api.top_stacks(&top, 1, sizeof top), 1);
    CHECK(look_up(table).stack == top.id && stack_mentions(top.id, "load_table"));
    HOLDS(stats(), live, MIB, 1);
    HOLDS(stats(), peak, MIB, 1);
    HOLDS(stats(), total, MIB, 1);
}

STEP void lookup_finds_only_the_start_of_a_live_block(void) {
    START(.level = HEAPTIDE_LEVEL_EXACT);
    const size_t sizes[] = {0, 1, 24, 5000, MIB + 1};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char *table = load_table(sizes[i]), *freed = keep(table);
        struct heaptide_block block = look_up(table);
        EQUAL(block.size, sizes[i]);
        CHECK(block.domain == HEAPTIDE_DOMAIN_MALLOC && block.thread == 0 && stack_mentions(block.stack, "load_table"));
        CHECK(!is_recorded(table + 1) && !is_recorded(table + 8) && !is_recorded(table + 16));
        free(table);
        CHECK(!is_recorded(freed));
    }
    CHECK(!is_recorded(NULL) && !is_recorded(sizes) && !is_recorded((void *)-16));
    struct heaptide_block mapping = look_up(map_anonymous(2 * PAGE));
    CHECK(mapping.domain == HEAPTIDE_DOMAIN_MAPPING && mapping.size == 2 * PAGE);
}

STEP void lookup_knows_a_small_blocks_size_at_count_and_nothing_at_sample(void) {
    START(.sample_bytes = 1024 * MIB);
    struct heaptide_block block = look_up(load_table(100));
    CHECK(block.size == 100 && block.stack == 0);
    STOP();
    START(.sample_bytes = 1024 * MIB, .level = HEAPTIDE_LEVEL_SAMPLE);
    CHECK(!is_recorded(load_table(100)));
    EQUAL(look_up(load_table(MIB + 1)).size, MIB + 1);
}

STEP void blocks_are_still_counted_while_stacks_are_off(void) {
    START(.stacks = HEAPTIDE_OFF);
    CHECK(!api.stacks_enabled());
    void *without[] = {load_table(MIB), descend(1)};
    api.set_stacks(true);
    CHECK(api.stacks_enabled() && stack_mentions(look_up(load_table(MIB)).stack, "load_table"));
    api.set_stacks(false);
    load_table(MIB);
    HOLDS(stats(), live, 4 * MIB, 4);
    struct heaptide_stack top[4];
    EQUAL(api.top_stacks(top, COUNT(top), sizeof *top), 2);
    CHECK(top->bytes == 3 * MIB && stack_mentions(top->id, "[stacks off]") && !stack_mentions(top->id, "main"));
    free(without[0]);
    api.set_stacks(true);
    free(without[1]);
    HOLDS(stats(), live, 2 * MIB, 2);
}

static bool check_named_frame(const struct heaptide_frame *frame, void *visits) {
    CHECK(frame->struct_size == sizeof *frame && frame->kind == HEAPTIDE_FRAME_NATIVE);
    CHECK(strcmp(frame->function, "load_table") == 0 && strstr(frame->file, "api_stacks.c"));
    EQUAL(frame->line, TABLE_LINE);
    ++*(int *)visits;
    return false;
}

static bool check_bare_frame(const struct heaptide_frame *frame, void *visits) {
    Dl_info module;
    CHECK(!*frame->function && !*frame->file && frame->line == 0 && dladdr(frame->address, &module));
    CHECK(strstr(frame->module, "/api_stacks") && strspn(frame->build_id, "0123456789abcdef") == 40);
    WITHIN((uintptr_t)frame->address, (uintptr_t)load_table + 16, 16);
    EQUAL(frame->offset, (uintptr_t)frame->address - (uintptr_t)module.dli_fbase);
    ++*(int *)visits;
    return false;
}

STEP void the_first_frame_is_the_allocators_caller_with_or_without_names(void) {
    START();
    heaptide_stack_id stack = look_up(load_table(MIB)).stack;
    int visits = 0;
    CHECK(api.stack_frames(stack, false, check_bare_frame, &visits));
    CHECK(api.stack_frames(stack, true, check_named_frame, &visits));
    CHECK(api.stack_frames(0, true, check_named_frame, &visits));
    CHECK(!api.stack_frames(UINT32_MAX, true, check_named_frame, &visits));
    EQUAL(visits, 2);
}

static bool allocate_and_call_back_in(const struct heaptide_frame *frame, void *visits) {
    char *name = strdup(frame->function);
    CHECK(stack_mentions(look_up(descend(2)).stack, "descend") && strcmp(name, frame->function) == 0);
    ++*(size_t *)visits;
    return true;
}

STEP void a_visitor_may_allocate_and_call_any_function(void) {
    START();
    size_t visits = 0;
    CHECK(api.stack_frames(look_up(load_table(MIB)).stack, true, allocate_and_call_back_in, &visits));
    CHECK(visits >= 3);
    EQUAL(stats().live_count, 1 + 2 * visits);
}

STEP void a_formatted_stack_has_a_line_for_each_call_and_is_cut_as_by_snprintf(void) {
    START(.level = HEAPTIDE_LEVEL_EXACT);
    char text[4 * KIB], first_line[64], cut[] = "#########";
    heaptide_stack_id stack = look_up(descend(0)).stack;
    size_t length = api.format_stack(stack, text, sizeof text);
    EQUAL(length, strlen(text));
    snprintf(first_line, sizeof first_line, "api_stacks.c:%d)\ndescend (", TABLE_LINE);
    CHECK(strstr(text, "load_table (") == text && strstr(text, first_line) && strstr(text, "\nmain ("));
    EQUAL(api.format_stack(stack, NULL, 0), length);
    EQUAL(api.format_stack(stack, cut, 5), length);
    CHECK(memcmp(cut, "load\0####", sizeof cut) == 0);
    CHECK(api.format_stack(0, cut, sizeof cut) == 0 && !*cut);
    // An inlined call.
    CHECK(stack_mentions(look_up(hold(1)).stack, "hold ("));
}

STEP void a_stack_id_outlives_its_recording(void) {
    START();
    heaptide_stack_id stack = look_up(load_table(MIB)).stack;
    STOP();
    START(.level = HEAPTIDE_LEVEL_EXACT);
    load_rows(1);
    descend(20);
    CHECK(stack_mentions(stack, "load_table") && stack_mentions(stack, __func__) && !stack_mentions(stack, "descend"));
}

STEP void depth_and_native_limit_the_frames(void) {
    START(.depth = 4);
    heaptide_stack_id stack = look_up(descend(10)).stack;
    CHECK(stack_mentions(stack, "load_table") && stack_mentions(stack, "[truncated]") &&
          !stack_mentions(stack, "main"));
    STOP();
    START(.native = HEAPTIDE_OFF);
    CHECK(!stack_mentions(look_up(descend(10)).stack, "load_table"));
}

STEP void without_reader(void) {
    START();
    int visits = 0;
    CHECK(api.stack_frames(look_up(load_table(MIB)).stack, true, check_bare_frame, &visits));
    EQUAL(visits, 1);
}

MAIN(SCENARIO(top_stacks_are_the_largest_first_and_scale_samples_up), SCENARIO(threads_with_one_stack_share_one_entry),
     SCENARIO(asking_for_stacks_and_names_leaves_the_figures_alone),
     SCENARIO(lookup_finds_only_the_start_of_a_live_block),
     SCENARIO(lookup_knows_a_small_blocks_size_at_count_and_nothing_at_sample),
     SCENARIO(blocks_are_still_counted_while_stacks_are_off),
     SCENARIO(the_first_frame_is_the_allocators_caller_with_or_without_names),
     SCENARIO(a_visitor_may_allocate_and_call_any_function),
     SCENARIO(a_formatted_stack_has_a_line_for_each_call_and_is_cut_as_by_snprintf),
     SCENARIO(a_stack_id_outlives_its_recording), SCENARIO(depth_and_native_limit_the_frames), SCENARIO(without_reader))
