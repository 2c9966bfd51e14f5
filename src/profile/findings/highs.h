// Replays the timeline by groups, to find the peaks of a job's stages and the peak that each row hides.
#pragma once

#include "profile/findings/ranking.h"

// Sets the ranking's stages and its rows' savings, if the profile is of the peak or of the most that was resident.
void ht_find_highs(struct ht_ranking *ranking, const struct ht_query *query, const struct ht_profile *profile,
                   const struct ht_stacks *stacks);
