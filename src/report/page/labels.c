#include "report/page/labels.h"

#include "base/hash.h"
#include "base/text.h"
#include "profile/short_names.h"
#include "report/wording.h"

enum { LONGEST_TEXT = 400 };

// The colours of the flame graph, in the order of KINDS in web/src/labels.js.
enum kind { AS_MARKER, AS_OWN, AS_LIBRARY, AS_NATIVE, AS_RUNTIME, AS_FOLDED };

enum field { NAME, FUNCTION, POSITION, PATH, FILE_NAME, PACKAGE, SOURCE, LEAF_NAME, TEXT_COUNT };
enum { LINE = TEXT_COUNT, KIND, UNIT, FUNCTION_GROUP, FILE_GROUP, FIELD_COUNT };

static const char *const field_names[FIELD_COUNT] = {"name",    "function",      "position", "path", "file",
                                                     "package", "source",        "leaf",     "line", "kind",
                                                     "unit",    "functionGroup", "fileGroup"};

void ht_labels_init(struct ht_labels *labels, const struct ht_page_model *model) {
    *labels = (struct ht_labels){model};
    ht_vector_resize(&labels->all, HT_LABEL_FOLDED + 1);
    for (size_t side = 0; side < model->side_count; side++)
        for (enum ht_grouping unit = HT_BY_FUNCTION; unit <= HT_BY_PACKAGE; unit++)
            ht_grouper_init(&labels->groupers[side][unit], model->sides[side].stacks, unit);
    if (model->side_count == 1)
        return;
    // The first to be asked about leads, and a leader with a match takes its whole group to the new capture's.
    const struct ht_page_side *base = &model->sides[HT_SIDE_BASE];
    for (uint32_t place = 1; place < base->stacks->places.all.count; place++)
        if (base->shared_places[place] < model->sides[HT_SIDE_NEW].stacks->places.all.count)
            for (enum ht_grouping unit = HT_BY_FUNCTION; unit <= HT_BY_FILE; unit++)
                ht_leader_of_member(&labels->groupers[HT_SIDE_BASE][unit], place);
}

void ht_labels_deinit(struct ht_labels *labels) {
    for (size_t side = 0; side < labels->model->side_count; side++)
        for (enum ht_grouping unit = HT_BY_FUNCTION; unit <= HT_BY_PACKAGE; unit++)
            ht_grouper_deinit(&labels->groupers[side][unit]);
    ht_vector_free(&labels->all);
    ht_map_free(&labels->ids);
}

void ht_labels_cut(struct ht_labels *labels, size_t count) {
    ht_map_free(&labels->ids);
    labels->ids = (struct ht_map){0};
    labels->all.count = count;
    for (uint32_t id = HT_LABEL_FOLDED + 1; id < count; id++)
        *ht_map_insert(&labels->ids, ht_pair(labels->all.items[id].unit, labels->all.items[id].place)) = id;
}

uint32_t ht_labels_leader(struct ht_labels *labels, uint32_t place, enum ht_grouping unit) {
    if (unit == HT_BY_LINE)
        return place;
    uint32_t own = place;
    if (ht_page_side_of(labels->model, &own) == HT_SIDE_BASE) {
        own = ht_leader_of_member(&labels->groupers[HT_SIDE_BASE][unit], own);
        own = place = labels->model->sides[HT_SIDE_BASE].shared_places[own];
        if (ht_page_side_of(labels->model, &own) == HT_SIDE_BASE)
            return place;
    }
    return ht_leader_of_member(&labels->groupers[HT_SIDE_NEW][unit], own);
}

uint32_t ht_label_of(struct ht_labels *labels, uint32_t place, enum ht_grouping unit) {
    place = ht_labels_leader(labels, place, unit);
    uint32_t *id = ht_map_insert(&labels->ids, ht_pair(unit, place));
    if (!*id)
        *id = (uint32_t)ht_vector_push(&labels->all, (struct ht_page_label){place, unit});
    return *id;
}

static enum kind kind_of(const struct ht_place *place) {
    if (place->kind == HT_FRAME_MARKER)
        return AS_MARKER;
    if (place->role != HT_ROLE_LIBRARY)
        return ht_place_is_own(place) ? AS_OWN : AS_RUNTIME;
    return place->kind == HT_FRAME_NATIVE ? AS_NATIVE : AS_LIBRARY;
}

// A tab would be spelled out.
static char *source_of(const struct ht_places *places, const struct ht_place *place) {
    char *source = ht_format("%.*s", 2 * LONGEST_TEXT, ht_capture_string(places->capture, place->source));
    for (char *tab = source; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return source;
}

static void find_texts(const struct ht_places *places, uint32_t id, enum ht_grouping unit, char **texts) {
    struct ht_place place = *ht_place_at(places, id);
    texts[PACKAGE] = ht_place_package(places, &place);
    texts[LEAF_NAME] = unit == HT_BY_PACKAGE ? ht_copy_text(texts[PACKAGE]) : ht_leaf_name(places, &place);
    if (unit != HT_BY_LINE)
        place.line = place.source = 0;
    texts[NAME] = ht_place_distinct_function(places, &place);
    texts[FUNCTION] = ht_place_function(places, &place);
    texts[POSITION] = ht_short_position(places, &place);
    texts[PATH] = ht_copy_text(ht_place_path(places, &place));
    texts[FILE_NAME] = ht_file_name(places, &place);
    texts[SOURCE] = source_of(places, &place);
}

static void describe(struct ht_labels *labels, struct ht_page_label label, struct ht_dictionary *known,
                     int64_t *fields) {
    uint32_t id = label.place;
    const struct ht_places *places = &labels->model->sides[ht_page_side_of(labels->model, &id)].stacks->places;
    char *texts[TEXT_COUNT];
    find_texts(places, id, label.unit, texts);
    for (size_t field = 0; field < TEXT_COUNT; field++) {
        ht_auto_free char *text = ht_page_text(texts[field], LONGEST_TEXT);
        fields[field] = ht_dictionary_add(known, text);
        free(texts[field]);
    }
    fields[LINE] = label.unit == HT_BY_LINE ? ht_place_at(places, id)->line : 0;
    fields[KIND] = kind_of(ht_place_at(places, id));
    fields[UNIT] = label.unit;
    fields[FUNCTION_GROUP] = ht_labels_leader(labels, label.place, HT_BY_FUNCTION);
    fields[FILE_GROUP] = ht_labels_leader(labels, label.place, HT_BY_FILE);
}

void ht_labels_write(struct ht_labels *labels, ht_bundle *bundle) {
    struct ht_bundle_run *runs[FIELD_COUNT];
    for (size_t field = 0; field < FIELD_COUNT; field++)
        runs[field] = ht_bundle_add(bundle, "labels.%s", field_names[field]);
    HT_AUTO_DICTIONARY struct ht_dictionary known = {0};
    for (size_t id = 0; id < labels->all.count; id++) {
        int64_t fields[FIELD_COUNT] = {0};
        if (id == HT_LABEL_FOLDED) {
            fields[NAME] = fields[FUNCTION] = fields[FILE_NAME] = fields[PACKAGE] = fields[LEAF_NAME] =
                ht_dictionary_add(&known, "[folded]");
            fields[KIND] = AS_FOLDED;
        } else if (id) {
            describe(labels, labels->all.items[id], &known, fields);
        }
        for (size_t field = 0; field < FIELD_COUNT; field++)
            ht_bundle_put_step(runs[field], fields[field]);
    }
    ht_buffer *texts = &ht_bundle_add(bundle, "texts")->bytes;
    ht_vector_each (text, &known.texts) {
        ht_vector_push(texts, '\n');
        ht_put_bytes(texts, *text, strlen(*text));
    }
}
