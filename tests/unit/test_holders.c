// Dominators and paths against a naive model, and the rows that small graphs are cut into.
#include "unit.h"

#include "base/hash.h"
#include "capture/snapshots.h"
#include "graph_builder.h"
#include "holders/naming.h"
#include "holders/referrers.h"
#include "holders/tree.h"
#include "report/objects/names.h"

enum { MOST_NODES = 40, MOST_EDGES = 160, SEEDS = 3000 };

struct model {
    struct builder builder;
    struct {
        uint32_t from, to, label;
    } edges[MOST_EDGES];
    uint32_t edge_count, node_count, types[MOST_NODES];
};

static uint32_t draw(uint64_t *seed, uint32_t limit) {
    return (uint32_t)(ht_hash_mix(*seed += HT_GOLDEN_RATIO) % limit);
}

static void make_random(struct model *model, uint64_t seed) {
    *model = (struct model){.node_count = HT_GRAPH_FIRST_NODE + 1 + draw(&seed, MOST_NODES - HT_GRAPH_FIRST_NODE)};
    struct builder *builder = &model->builder;
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        add_type(builder, i ? names[i] : NULL);
        add_label(builder, HT_LABEL_ATTRIBUTE, names[i], NULL, NULL);
    }
    add_label(builder, HT_LABEL_ITEM, NULL, NULL, NULL);
    add_label(builder, HT_LABEL_INTERNAL, NULL, NULL, NULL);
    uint32_t extra_edges = draw(&seed, 2 * model->node_count), reach = 1 + draw(&seed, MOST_NODES);
    for (uint32_t i = HT_GRAPH_FIRST_NODE; i < model->node_count + extra_edges; i++) {
        bool is_new = i < model->node_count;
        uint32_t from = is_new ? i - 1 - draw(&seed, ht_min(i, reach)) : draw(&seed, model->node_count);
        uint32_t to = is_new ? i : HT_GRAPH_FIRST_NODE + draw(&seed, builder->nodes);
        uint32_t label = draw(&seed, builder->labels + 1);
        from = from < HT_GRAPH_FIRST_NODE ? HT_GRAPH_HELD : from;
        if (is_new)
            add_node(builder, from, label, model->types[i] = 1 + draw(&seed, builder->types), 100);
        else
            add_edge(builder, from, to, label);
        model->edges[model->edge_count].from = from;
        model->edges[model->edge_count].to = to;
        model->edges[model->edge_count++].label = label;
    }
    end_graph(builder);
}

// A bit for each node that is reached without the marked edges.
static uint64_t reached_without(const struct model *model, const bool *is_cut) {
    uint64_t reached = 1, before = 0;
    while (reached != before) {
        before = reached;
        for (uint32_t i = 0; i < model->edge_count; i++)
            if (!is_cut[i] && reached >> model->edges[i].from & 1)
                reached |= (uint64_t)1 << model->edges[i].to;
    }
    return reached;
}

static void read_graph(struct ht_graph *graph, const struct builder *builder) {
    assert_true(ht_graph_init(graph, builder->stream.items, builder->stream.count, -1, &(struct ht_error){0}));
}

static uint32_t vertex_of(const struct ht_graph *graph, uint32_t node) {
    return graph->nodes.items[node] & HT_INNER_NODE ? graph->nodes.items[node] & ~HT_INNER_NODE : 0;
}

TEST(a_dominator_is_a_node_without_which_another_is_not_reached) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct model model;
        struct ht_graph graph;
        struct ht_referrers referrers;
        make_random(&model, seed);
        read_graph(&graph, &model.builder);
        ht_referrers_init(&referrers, &graph);
        for (uint32_t node = HT_GRAPH_FIRST_NODE; node < model.node_count; node++) {
            bool is_cut[MOST_EDGES];
            for (uint32_t i = 0; i < model.edge_count; i++)
                is_cut[i] = model.edges[i].to == node;
            uint64_t reached = reached_without(&model, is_cut);
            uint32_t vertex = vertex_of(&graph, node), depth = referrers.dominators.depths[vertex];
            for (uint32_t other = HT_GRAPH_FIRST_NODE; vertex && other < model.node_count; other++)
                if (vertex_of(&graph, other))
                    assert_int_equal(ht_dominator_at(&referrers.dominators, vertex_of(&graph, other), depth) == vertex,
                                     !(reached >> other & 1));
            // A leaf dominates nothing else.
            assert_true(vertex || __builtin_popcountll(reached) == (int)(model.node_count - HT_GRAPH_FIRST_NODE));
        }
        ht_referrers_deinit(&referrers);
        ht_graph_deinit(&graph);
        ht_vector_free(&model.builder.stream);
    }
}

static bool is_under(const struct ht_paths *paths, uint32_t path, uint32_t above) {
    while (path > above)
        path = paths->all.items[path].parent;
    return path == above;
}

// The path says which references to drop: those of its label from its parent's nodes, or for a shared one those of its
// sharers. A sharer's own nodes may be shared in turn, so the model goes by the label alone.
static void cut_label(const struct model *model, const struct ht_paths *paths, uint32_t id, bool *is_cut) {
    const struct ht_path *path = &paths->all.items[id];
    for (uint32_t i = 0; i < model->edge_count; i++) {
        uint32_t label = paths->graph->label_ids.items[model->edges[i].label];
        bool has_name = label && paths->graph->labels.items[label].kind != HT_HOLDER_WITHIN;
        bool is_from_top = model->edges[i].from == HT_GRAPH_HELD;
        is_cut[i] |= is_from_top == !path->parent && (path->label ? label == path->label : !has_name);
    }
}

TEST(dropping_the_references_that_a_path_names_frees_all_under_it) {
    size_t checked = 0, checked_shared = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct model model;
        struct ht_graph graph;
        struct ht_paths paths;
        make_random(&model, seed);
        read_graph(&graph, &model.builder);
        ht_paths_init(&paths, &graph);
        ht_auto_vector ht_node_classes classes = ht_name_nodes(&paths, &graph);
        for (uint32_t id = 1; id < paths.all.count; id++) {
            const struct ht_sharers *set = &paths.sets.items[paths.all.items[id].sharers];
            bool is_cut[MOST_EDGES] = {0}, has_name = !set->has_more && !set->has_more_calls;
            for (size_t i = 0; i < HT_MOST_SHARERS && (!i || set->paths[i]); i++) {
                uint32_t named_path = set->paths[i] ? set->paths[i] : id;
                unsigned kind = paths.all.items[named_path].kind;
                has_name &= kind != HT_HOLDER_WITHIN && kind != HT_HOLDER_SHARED;
                cut_label(&model, &paths, named_path, is_cut);
            }
            uint64_t reached = reached_without(&model, is_cut);
            for (uint32_t node = HT_GRAPH_FIRST_NODE; has_name && node < model.node_count; node++) {
                if (!is_under(&paths, classes.items[graph.nodes.items[node]].path, id))
                    continue;
                if (reached >> node & 1)
                    fail_msg("seed %d: node %u outlives path %u", (int)seed, node, id);
                checked++;
                checked_shared += set->paths[0] != 0;
            }
        }
        ht_paths_deinit(&paths);
        ht_graph_deinit(&graph);
        ht_vector_free(&model.builder.stream);
    }
    assert_true(checked > SEEDS && checked_shared > SEEDS);
}

// A graph with the module __main__, and some types and labels.
struct program {
    struct builder builder;
    uint32_t main, dict, bytes, node, item;
};

static struct program start_program(void) {
    struct program program = {0};
    struct builder *builder = &program.builder;
    program.dict = add_type(builder, "dict");
    program.bytes = add_type(builder, "bytes");
    program.node = add_type(builder, "__main__.Node");
    program.item = add_label(builder, HT_LABEL_ITEM, NULL, NULL, NULL);
    program.main = add_node(builder, HT_GRAPH_HELD, add_label(builder, HT_LABEL_MODULE, "__main__", NULL, "/a/main.py"),
                            program.dict, 0);
    return program;
}

static uint32_t attribute(struct program *program, const char *name) {
    return add_label(&program->builder, HT_LABEL_ATTRIBUTE, name, NULL, NULL);
}

static uint32_t add_attribute(struct program *program, uint32_t of, const char *name, uint32_t type, uint64_t bytes) {
    return add_node(&program->builder, of, attribute(program, name), type, bytes);
}

static struct ht_holder_tree *tree_of(struct program *program) {
    end_graph(&program->builder);
    struct ht_holder_tree *tree =
        ht_holder_tree_create(program->builder.stream.items, program->builder.stream.count, -1, &(struct ht_error){0});
    assert_non_null(tree);
    ht_vector_free(&program->builder.stream);
    return tree;
}

// `expected` has "NAME=BYTES;" for each row that is not empty.
static void check_rows(struct program *program, const char *expected) {
    struct ht_holder_tree *tree = tree_of(program);
    HT_AUTO_STACKS struct ht_stacks stacks;
    struct ht_holder_cut cut;
    ht_stacks_init(&stacks, &tree->records, HT_FRAMES_USEFUL, NULL);
    ht_holder_cut_init(&cut, (struct ht_snapshot_source){&stacks, 1}, (struct ht_snapshot_source){0});
    ht_auto_vector ht_buffer found = {0};
    ht_vector_each (row, &cut.rows) {
        ht_auto_free char *name = ht_holder_row_name(&cut, row),
                          *text = ht_format("%s=%d;", name, (int)row->held.bytes);
        ht_put_bytes(&found, text, row->held.bytes ? strlen(text) : 0);
    }
    ht_vector_push(&found, 0);
    assert_string_equal((char *)found.items, expected);
    assert_int_equal(cut.total.bytes, tree->records.snapshots.items[1].bytes);
    ht_holder_cut_deinit(&cut);
    ht_holder_tree_destroy(tree);
}

TEST(a_collection_is_one_row_and_the_large_attributes_of_an_object_are_several) {
    struct program program = start_program();
    uint32_t users = add_attribute(&program, program.main, "USERS", program.dict, 100);
    for (int i = 0; i < 10; i++) {
        uint32_t user = add_node(&program.builder, users, program.item, program.node, 10);
        add_attribute(&program, user, "name", program.bytes, 400);
        add_attribute(&program, user, "photo", program.bytes, 500);
    }
    uint32_t app = add_attribute(&program, program.main, "app", program.node, 10);
    add_node(&program.builder, add_attribute(&program, app, "pages", program.dict, 5), program.item, program.bytes,
             3000);
    add_attribute(&program, app, "log", program.bytes, 2000);
    check_rows(&program, "USERS[*]=9200;app.pages[*]=3005;app.log=2000;app (the rest)=10;");
}

TEST(what_two_hold_together_is_one_row_that_names_both_and_the_users_name_first) {
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t label = add_label(builder, HT_LABEL_MODULE, "lib", NULL, "/usr/lib/python3.12/site-packages/lib.py");
    uint32_t library = add_node(builder, HT_GRAPH_HELD, label, program.dict, 0);
    uint32_t seen = add_attribute(&program, library, "seen", program.dict, 0);
    uint32_t mine = add_attribute(&program, program.main, "mine", program.dict, 0);
    add_edge(builder, program.main, library, attribute(&program, "lib"));
    for (int i = 0; i < 3; i++)
        add_edge(builder, mine, add_node(builder, seen, program.item, program.bytes, 1000), program.item);
    check_rows(&program, "mine[*] and lib.seen[*]=3000;");
}

TEST(a_shared_item_of_a_shared_collection_goes_by_its_path_through_that) {
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t results = add_attribute(&program, program.main, "Out", program.dict, 0);
    uint32_t shell = add_attribute(&program, program.main, "shell", add_type(builder, "Shell"), 0);
    uint32_t result = add_node(builder, results, program.item, program.node, 0);
    add_attribute(&program, result, "data", program.bytes, 1000);
    add_edge(builder, shell, results, attribute(&program, "history"));
    add_edge(builder, add_attribute(&program, shell, "hook", program.dict, 0), result, attribute(&program, "last"));
    check_rows(&program, "Out[*].data and shell.hook.last and shell.history=1000;");
}

TEST(a_table_and_its_view_are_named_without_their_insides) {
    struct program program = start_program();
    uint32_t table = add_type(&program.builder, "pandas.DataFrame");
    uint32_t whole = add_attribute(&program, program.main, "df", table, 0);
    uint32_t part = add_attribute(&program, program.main, "head", table, 0);
    uint32_t values = add_attribute(&program, whole, "_mgr", program.bytes, 1000);
    add_edge(&program.builder, part, values, attribute(&program, "_mgr"));
    check_rows(&program, "df and head=1000;");
}

TEST(a_library_call_that_has_been_passed_the_users_objects_is_no_holder_of_them) {
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t heads = add_attribute(&program, program.main, "heads", program.dict, 0);
    for (int i = 0; i < 8; i++) {
        uint32_t array = add_node(builder, heads, program.item, program.bytes, 1000);
        for (int other = 0; other < i; other++) {
            ht_auto_free char *name = ht_format("argument%d", other);
            add_edge(builder, HT_GRAPH_HELD, array,
                     add_label(builder, HT_LABEL_LOCAL, name, "vstack", "/usr/lib/python3.12/site-packages/lib.py"));
        }
    }
    check_rows(&program, "heads[*]=8000;");
}

// Walking up from each item to its dominator one step at a time would take minutes.
TEST(a_long_list_with_an_index_is_one_row) {
    enum { LENGTH = 300000 };
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t index = add_attribute(&program, program.main, "index", program.dict, 0);
    uint32_t next = attribute(&program, "next"), value = attribute(&program, "value");
    uint32_t link = add_attribute(&program, program.main, "head", program.node, 0);
    for (int i = 0; i < LENGTH; i++) {
        add_edge(builder, index, add_node(builder, link, value, program.bytes, 10), program.item);
        link = add_node(builder, link, next, program.node, 1);
    }
    check_rows(&program, "head → Node.value and index[*]=3000000;head=300000;");
}

TEST(items_that_refer_to_each_other_are_held_by_their_collection) {
    struct program program = start_program();
    uint32_t queue = add_attribute(&program, program.main, "queue", program.dict, 0), last = 0;
    for (int i = 0; i < 50; i++) {
        uint32_t link = add_node(&program.builder, queue, program.item, program.node, 1);
        add_attribute(&program, link, "body", program.bytes, 99);
        if (last) {
            add_edge(&program.builder, last, link, attribute(&program, "next"));
            add_edge(&program.builder, link, last, attribute(&program, "previous"));
        }
        last = link;
    }
    check_rows(&program, "queue[*].body=5000;");
}

TEST(a_traceback_leads_to_the_locals_of_its_frames) {
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t traceback = add_type(builder, "traceback"), frame = add_type(builder, "frame");
    uint32_t entry = add_attribute(&program, program.main, "REFUSED", add_type(builder, "PermissionError"), 0);
    for (int i = 0; i < 40; i++) {
        entry = add_attribute(&program, entry, i ? "tb_next" : "__traceback__", traceback, 1);
        uint32_t caller = add_attribute(&program, entry, "tb_frame", frame, 1);
        add_node(builder, caller, add_label(builder, HT_LABEL_LOCAL, "body", "handle", "/a/api.py"), program.bytes, 96);
        entry = add_attribute(&program, entry, "tb_next", traceback, 1);
        add_edge(builder, add_attribute(&program, entry, "tb_frame", frame, 1), caller, attribute(&program, "f_back"));
    }
    check_rows(&program, "REFUSED.__traceback__ → local `body` of handle, api.py:7=4000;");
}

TEST(garbage_is_said_apart_with_the_types_in_its_cycles) {
    struct program program = start_program();
    struct builder *builder = &program.builder;
    uint32_t first = add_node(builder, HT_GRAPH_GARBAGE, 0, program.node, 10);
    uint32_t second = add_attribute(&program, first, "peer", program.node, 10);
    add_edge(builder, second, first, attribute(&program, "peer"));
    add_node(builder, add_attribute(&program, second, "parts", program.dict, 5), program.item, program.bytes, 1000);
    struct ht_holder_tree *tree = tree_of(&program);
    int64_t bytes[HT_HOLDER_KIND_COUNT] = {0};
    ht_vector_each (holder, &tree->records.holders)
        bytes[holder->kind] += holder->bytes;
    assert_int_equal(bytes[HT_HOLDER_CYCLE], 20);
    assert_int_equal(bytes[HT_HOLDER_GARBAGE], 1005);
    ht_holder_tree_destroy(tree);
}

TEST(very_many_holders_are_kept_as_few_that_add_up) {
    struct program program = start_program();
    for (int i = 0; i < 5000; i++) {
        ht_auto_free char *name = ht_format("g%d", i);
        add_attribute(&program, program.main, name, program.bytes, 2);
    }
    struct ht_holder_tree *tree = tree_of(&program);
    int64_t sum = 0;
    ht_vector_each (holder, &tree->records.holders)
        sum += holder->bytes;
    assert_int_equal(sum, 10000);
    assert_true(tree->records.holders.count < 1000);
    ht_holder_tree_destroy(tree);
}

TEST(a_graph_that_is_cut_short_is_refused) {
    struct model model;
    make_random(&model, 1);
    for (size_t size = 0; size < model.builder.stream.count; size++) {
        struct ht_error error = {0};
        assert_null(ht_holder_tree_create(model.builder.stream.items, size, -1, &error));
        assert_non_null(strstr(error.message, "its graph is "));
    }
    ht_vector_free(&model.builder.stream);
}

TEST(thinning_keeps_the_largest_and_the_last_snapshot_with_their_records) {
    struct ht_capture capture;
    ht_capture_init(&capture);
    for (uint32_t id = 1; id <= 20; id++) {
        ht_vector_push(&capture.snapshots, (struct ht_snapshot){.time_ns = id, .bytes = id == 7 ? 100 : id});
        ht_vector_push(&capture.holders, (struct ht_holder){id, .bytes = id});
        ht_vector_push(&capture.holder_types, (struct ht_holder_type){id, id, .bytes = id});
        ht_vector_push(&capture.holder_stacks, (struct ht_holder_stack){id, .bytes = id});
    }
    ht_thin_snapshots(&capture, 2);
    assert_int_equal(capture.snapshots.count + capture.holders.count + capture.holder_stacks.count, 9);
    for (uint32_t id = 1; id <= 2; id++) {
        int64_t original = id == 1 ? 7 : 20;
        assert_int_equal(capture.snapshots.items[id].time_ns, original);
        assert_true(capture.holders.items[id].snapshot == id && capture.holders.items[id].bytes == original);
        assert_true(capture.holder_types.items[id].holder == id && capture.holder_types.items[id].bytes == original);
        assert_true(capture.holder_stacks.items[id].holder == id && capture.holder_stacks.items[id].bytes == original);
    }
    ht_capture_deinit(&capture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dominator_is_a_node_without_which_another_is_not_reached),
        cmocka_unit_test(dropping_the_references_that_a_path_names_frees_all_under_it),
        cmocka_unit_test(a_collection_is_one_row_and_the_large_attributes_of_an_object_are_several),
        cmocka_unit_test(what_two_hold_together_is_one_row_that_names_both_and_the_users_name_first),
        cmocka_unit_test(a_shared_item_of_a_shared_collection_goes_by_its_path_through_that),
        cmocka_unit_test(a_table_and_its_view_are_named_without_their_insides),
        cmocka_unit_test(a_library_call_that_has_been_passed_the_users_objects_is_no_holder_of_them),
        cmocka_unit_test(a_long_list_with_an_index_is_one_row),
        cmocka_unit_test(items_that_refer_to_each_other_are_held_by_their_collection),
        cmocka_unit_test(a_traceback_leads_to_the_locals_of_its_frames),
        cmocka_unit_test(garbage_is_said_apart_with_the_types_in_its_cycles),
        cmocka_unit_test(very_many_holders_are_kept_as_few_that_add_up),
        cmocka_unit_test(a_graph_that_is_cut_short_is_refused),
        cmocka_unit_test(thinning_keeps_the_largest_and_the_last_snapshot_with_their_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
