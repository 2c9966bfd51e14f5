#include "report/page/page.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "report/page/assets.h"
#include "report/page/comparison.h"
#include "report/page/facts.h"
#include "report/page/folding.h"
#include "report/page/holders.h"
#include "report/page/moments.h"

#define PAGE_START                                                                                                     \
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"generator\" content=\"heaptide "

enum {
    MOST_CELLS = 120000,
    LEAST_CELLS = 100,
    CHANGES_FOR_EACH_CELL = 4,
    MOST_MOMENTS = 1080,
    LEAST_MOMENTS = 120,
    MOST_PACKED_BYTES = 7000000, // Base64 adds a third.
};

struct builder {
    const struct ht_page_request *request;
    struct ht_page_model model;
    struct ht_forest forest;
    ht_bundle bundle;
};

// Where very much changes from tick to tick, fewer ticks are kept. Returns them.
static ht_ids write_timeline(struct builder *builder, const struct ht_cells *stacks, const struct ht_cells *owners,
                             size_t most_changes) {
    const struct ht_query *query = builder->model.query;
    size_t run_count = builder->bundle.count;
    for (size_t count = MOST_MOMENTS;; count /= 3) {
        ht_ids moments = ht_moments_choose(query, count);
        size_t most = moments.count > LEAST_MOMENTS && count > LEAST_MOMENTS ? most_changes : SIZE_MAX;
        if (ht_moments_write_changes(&moments, query->capture, stacks, "stacks", most, &builder->bundle) &&
            ht_moments_write_changes(&moments, query->capture, owners, "owners", most, &builder->bundle)) {
            ht_moments_write_usage(&moments, &builder->model, &builder->bundle);
            return moments;
        }
        ht_vector_free(&moments);
        ht_bundle_cut(&builder->bundle, run_count);
    }
}

static void write_profiles(struct builder *builder, size_t most_cells) {
    struct ht_labels labels;
    ht_labels_init(&labels, &builder->model);
    struct ht_cells stacks = {0}, owners = {0};
    ht_fold_owners(&labels, most_cells / 2, &owners);
    ht_fold_stacks(&builder->forest, &labels, most_cells, &stacks, &builder->bundle);
    ht_cells_write(&stacks, &builder->model, "stacks", &builder->bundle);
    ht_cells_write(&owners, &builder->model, "owners", &builder->bundle);
    ht_auto_vector ht_ids moments = write_timeline(builder, &stacks, &owners, CHANGES_FOR_EACH_CELL * most_cells);
    ht_page_write_facts(builder->request, &labels, &moments, &builder->bundle);
    ht_page_write_comparison(&labels, &owners, &builder->bundle);
    ht_page_write_holders(&labels, &stacks, &builder->bundle);
    ht_labels_write(&labels, &builder->bundle);
    ht_cells_free(&stacks);
    ht_cells_free(&owners);
    ht_labels_deinit(&labels);
}

static ht_buffer pack_data(const struct ht_page_request *request) {
    struct builder builder = {request};
    ht_page_model_init(&builder.model, request->query, request->base);
    ht_forest_init(&builder.forest, &builder.model);
    ht_buffer packed = {0};
    for (size_t most_cells = MOST_CELLS; most_cells >= LEAST_CELLS; most_cells /= 4) {
        write_profiles(&builder, most_cells);
        ht_vector_free(&packed);
        packed = ht_bundle_pack(&builder.bundle);
        ht_bundle_free(&builder.bundle);
        if (packed.count <= MOST_PACKED_BYTES)
            break;
    }
    ht_forest_deinit(&builder.forest);
    ht_page_model_deinit(&builder.model);
    return packed;
}

static void write_base64(FILE *out, const uint8_t *bytes, size_t length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t start = 0; start < length; start += 3) {
        size_t count = ht_min(length - start, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < count ? bytes[start + i] : 0);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

// No text of the capture's is ever part of the markup. And the policy lets nothing load, no other script run, and no
// string be parsed as HTML.
void ht_write_page(FILE *out, const struct ht_page_request *request) {
    ht_auto_vector ht_buffer data = pack_data(request);
    fputs(PAGE_START HT_VERSION "\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                                "base-uri 'none'; img-src data:; style-src 'unsafe-inline'; "
                                "require-trusted-types-for 'script'; script-src 'sha256-",
          out);
    write_base64(out, ht_page_script_sha256, HT_SHA256_BYTES);
    fprintf(out, "'\">\n<style>\n%s</style>\n%s<script type=\"application/gzip\" id=\"data\">", ht_page_style,
            ht_page_body);
    write_base64(out, data.items, data.count);
    fprintf(out, "</script>\n<script type=\"module\">%s</script>\n", ht_page_script);
}

bool ht_is_page(const char *path) {
    struct stat status;
    char start[sizeof PAGE_START];
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           ht_read_text_at(AT_FDCWD, path, start, sizeof start) && strcmp(start, PAGE_START) == 0;
}
