// The report page: one HTML file that holds the scripts of web/ and all that they show.
#pragma once

#include <stdio.h>

#include "profile/query.h"

struct ht_page_request {
    const struct ht_query *query;  // Its selection is the page's first state.
    const struct ht_capture *base; // The capture to compare with, or NULL.
    const char *name, *base_name;  // What to call the two.
};

void ht_write_page(FILE *out, const struct ht_page_request *request);

// Whether this is a regular file that ht_write_page wrote.
bool ht_is_page(const char *path);
