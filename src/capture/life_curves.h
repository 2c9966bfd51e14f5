// Keeps how each process grew over its own life, in a form that thinning leaves alone and that folding can sum.
// A worker that leaks and is then replaced shows in no sum over time, but does show in a sum over age.
#pragma once

#include "capture/capture.h"

// Gives curves to the images that have left early, have none yet and lived for at most `longest_ns`. An image that
// ended in exec gets none, and nor does one whose life has fewer ticks than a curve has points.
void ht_add_life_curves(struct ht_capture *capture, int64_t longest_ns);

// Makes one curve of those that have the same image and row. With `images`, which gives each image's new id, they are
// moved there first and are of different lives. Without, they are of the same lives.
void ht_sum_life_curves(struct ht_capture *capture, const uint32_t *images);

// For each process, its image that started last. The caller frees it.
uint32_t *ht_last_images(const struct ht_capture *capture);
