// What the summary and heaptide leaks say of the tree or of one process, in their own words.
#pragma once

#include "report/page/labels.h"

// `scope` is an index in the model's `pids`.
void ht_page_write_findings(struct ht_json *json, struct ht_labels *labels, size_t scope);
