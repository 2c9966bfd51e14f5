// All that the page shows without summing it: how the run ended, verdicts, explanations and the first state.
#pragma once

#include "report/page/labels.h"
#include "report/page/page.h"

// As JSON, which the type Facts in web/src/bundle.js describes.
void ht_page_write_facts(const struct ht_page_request *request, struct ht_labels *labels, const ht_ids *moments,
                         ht_bundle *bundle);
