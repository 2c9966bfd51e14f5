// speedscope's own format: one sampled profile, with a sample for each stack.
#include "report/encoding/json.h"
#include "report/export/stack_list.h"
#include "report/export/writers.h"
#include "report/wording.h"

static void write_frames(struct ht_json *json, const struct ht_stack_list *list) {
    const struct ht_places *places = &list->answer.stacks.places;
    ht_json_open(json, "shared", '{');
    ht_json_open(json, "frames", '[');
    ht_vector_each (id, &list->places) {
        const struct ht_place *place = ht_place_at(places, *id);
        ht_auto_free char *function = ht_place_function(places, place);
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "name", function);
        if (*ht_place_path(places, place))
            ht_json_string(json, "file", ht_place_path(places, place));
        if (place->line)
            ht_json_integer(json, "line", place->line);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}

static void write_samples(struct ht_json *json, struct ht_stack_list *list) {
    ht_auto_vector HT_VECTOR(int64_t) weights = {0};
    ht_json_open(json, "samples", '[');
    while (!ferror_unlocked(json->out) && ht_next_stack(list, NULL, ",")) {
        if (list->amount.tally.value > 0) {
            ht_json_numbers(json, NULL, list->text, list->length);
            ht_vector_push(&weights, list->amount.tally.value);
        }
    }
    ht_json_close(json, ']');
    ht_json_integers(json, "weights", weights.items, weights.count);
}

void ht_write_speedscope(FILE *out, const struct ht_query *query) {
    HT_AUTO_STACK_LIST struct ht_stack_list list;
    ht_stack_list_init(&list, query);
    const char *command = ht_capture_string(query->capture, ht_capture_run(query->capture)->command);
    ht_auto_free char *name = ht_format("%s (%s)", command, ht_view_names[query->selection.view]);

    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_string(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    ht_json_string(&json, "exporter", "heaptide@" HT_VERSION);
    ht_json_string(&json, "name", name);
    write_frames(&json, &list);
    ht_json_open(&json, "profiles", '[');
    ht_json_open(&json, NULL, '{');
    ht_json_string(&json, "type", "sampled");
    ht_json_string(&json, "name", name);
    ht_json_string(&json, "unit", ht_view_unit(query->selection.view));
    ht_json_integer(&json, "startValue", 0);
    ht_json_integer(&json, "endValue", list.answer.profile.total.tally.value);
    write_samples(&json, &list);
    ht_json_close(&json, '}');
    ht_json_close(&json, ']');
    ht_json_close(&json, '}');
}
