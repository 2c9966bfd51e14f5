// Every stack and the timeline, for programs. docs/formats.md lists the keys.
#include "profile/series.h"
#include "report/export/stack_list.h"
#include "report/export/writers.h"
#include "report/json_parts.h"

static void write_frames(struct ht_json *json, const struct ht_stack_list *list) {
    static const char *const kinds[HT_FRAME_KIND_COUNT] = {
        [HT_FRAME_MARKER] = "marker", [HT_FRAME_PYTHON] = "python", [HT_FRAME_NATIVE] = "native"};
    const struct ht_places *places = &list->answer.stacks.places;
    ht_json_open(json, "frames", '[');
    ht_vector_each (id, &list->places) {
        const struct ht_place *place = ht_place_at(places, *id);
        ht_json_open(json, NULL, '{');
        ht_json_place(json, places, place);
        ht_json_string_if_any(json, "module", ht_places_name(places, place->module));
        ht_json_string(json, "kind", kinds[place->kind]);
        ht_json_boolean(json, "mine", ht_place_is_own(place));
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_stacks(struct ht_json *json, struct ht_stack_list *list) {
    ht_json_open(json, "stacks", '[');
    while (!ferror_unlocked(json->out) && ht_next_stack(list, NULL, ", ")) {
        ht_json_open(json, NULL, '{');
        ht_json_numbers(json, "frames", list->text, list->length);
        ht_json_amount(json, list->amount);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_timeline(struct ht_json *json, const struct ht_query *query) {
    ht_auto_vector ht_usage_series usages = ht_usage_series_of(query->capture, &query->selection);
    ht_json_open(json, "timeline", '[');
    ht_vector_each (usage, &usages) {
        ht_json_open(json, NULL, '{');
        ht_json_seconds(json, "time_s", usage->time_ns);
        ht_json_integer(json, "heap_bytes", usage->heap_bytes);
        ht_json_integer(json, "heap_high_bytes", usage->heap_high_bytes);
        ht_json_integer(json, "rss_bytes", usage->resident_bytes);
        ht_json_integer(json, "rss_high_bytes", usage->resident_high_bytes);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

void ht_write_stacks_json(FILE *out, const struct ht_query *query) {
    HT_AUTO_STACK_LIST struct ht_stack_list list;
    ht_stack_list_init(&list, query);

    struct ht_json json = {out};
    ht_json_open(&json, NULL, '{');
    ht_json_heading(&json, query, &list.answer.profile);
    write_frames(&json, &list);
    write_stacks(&json, &list);
    ht_json_processes(&json, query->capture);
    write_timeline(&json, query);
    ht_json_close(&json, '}');
}
