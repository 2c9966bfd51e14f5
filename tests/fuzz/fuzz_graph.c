// Feeds the reader of graphs each input as it is and, since few of those are whole, as the plan of a well-formed graph.
// A tree that comes of it must add up, and is reported on. Then one of its records is spoiled, as a file's may be.
#include "../unit/graph_builder.h"
#include "capture/tables.h"
#include "holders/tree.h"
#include "objects.h"

static void report_on(const struct ht_capture *capture, size_t variant) {
    static FILE *nowhere;
    nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
    write_every_objects_report(nowhere, &(struct ht_query){capture}, variant);
}

// Sets one field to any value that the capture's reader would let through.
static void spoil(struct ht_capture *capture, struct ht_cursor *plan) {
    enum ht_table table = HT_TABLE_SNAPSHOTS + ht_get_varint(plan) % (HT_TABLE_HOLDER_STACKS - HT_TABLE_SNAPSHOTS + 1);
    size_t id = ht_get_varint(plan) % ht_table_records(capture, table)->count;
    const struct ht_field *field =
        &ht_tables[table].fields[ht_get_varint(plan) % ht_max(ht_table_field_count(table), 1)];
    uint64_t value = ht_get_varint(plan);
    if (!id)
        return;
    if (field->check == HT_CHECK_ID)
        value %= field->bound == table ? id : ht_table_records(capture, field->bound)->count;
    if (field->check == HT_CHECK_BELOW)
        value %= field->bound;
    memcpy((char *)ht_table_record(capture, table, id) + field->offset, &value, field->size);
}

static void read_and_report(const uint8_t *graph, size_t size, struct ht_cursor plan) {
    enum { SPOILED_FIELDS = 4 };
    struct ht_holder_tree *tree = ht_holder_tree_create(graph, size, -1, &(struct ht_error){0});
    if (!tree)
        return;
    struct ht_capture *records = &tree->records;
    int64_t sum = 0;
    ht_vector_each (holder, &records->holders)
        sum += holder->bytes;
    if (sum != records->snapshots.items[1].bytes)
        abort();
    ht_vector_each (stack, &records->holder_stacks)
        stack->node = 0;
    report_on(records, size);
    for (int i = 0; i < SPOILED_FIELDS; i++)
        spoil(records, &plan);
    report_on(records, size + 1);
    ht_holder_tree_destroy(tree);
}

static void build(struct builder *builder, const uint8_t *plan, size_t length) {
    static const char *const names[] = {NULL, "__main__", "frame", "numpy.ndarray", "type", "a.\xff\033"};
    for (size_t i = 0; i < HT_COUNT(names); i++)
        add_type(builder, names[i]);
    for (enum ht_graph_label kind = 1; kind < HT_LABEL_KIND_LIMIT; kind++)
        for (size_t i = 0; i < 3; i++)
            add_label(builder, kind, names[i], names[i], i ? "/nowhere/a" : NULL);
    for (; length >= 4; plan += 4, length -= 4) {
        uint32_t nodes = HT_GRAPH_FIRST_NODE + builder->nodes, from = nodes - 1 - plan[1] % nodes;
        uint32_t label = plan[2] % (builder->labels + 1);
        if (plan[0] % 8 < 4)
            add_node(builder, from, label, plan[3] % (builder->types + 1), (uint64_t)1 << plan[0] / 8);
        else if (plan[0] % 8 < 7)
            add_edge(builder, from, plan[3] % nodes, label);
        else
            PUT(builder, HT_GRAPH_SAMPLES, from, plan[2], plan[3]);
    }
    end_graph(builder);
}

// NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    struct ht_cursor plan = {bytes, bytes + length};
    read_and_report(bytes, length, plan);
    struct builder builder = {0};
    build(&builder, bytes, length);
    read_and_report(builder.stream.items, builder.stream.count, plan);
    // The same graph with one byte changed.
    uint64_t at = ht_get_varint(&plan) % builder.stream.count;
    builder.stream.items[at] = (uint8_t)ht_get_varint(&plan);
    read_and_report(builder.stream.items, builder.stream.count, plan);
    ht_vector_free(&builder.stream);
    return 0;
}
