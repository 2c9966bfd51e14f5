// Takes snapshots out of a capture. Only a snapshot's own records refer to it, so no other id changes.
#pragma once

#include "capture/capture.h"

// `stays` is by snapshot.
void ht_keep_snapshots(struct ht_capture *capture, const bool *stays);

// Keeps those of the marked images.
void ht_keep_snapshots_of(struct ht_capture *capture, const bool *image_stays);

// Keeps at most `most`: first the largest and the last of each image, and then others that are spread over the run.
void ht_thin_snapshots(struct ht_capture *capture, size_t most);

// Keeps fewer as `least_share` rises, and in those only the holders, types and stacks that have such a share.
void ht_abridge_snapshots(struct ht_capture *capture, double least_share);
