#include "profile/leaks/trend.h"

const char *const ht_verdict_names[HT_VERDICT_COUNT] = {"growing", "plateau", "steady", "unsure"};

enum { LEAST_POINTS = 16, LEAST_STEPS = 4, LEAST_LATER_STEPS = 3, BLOCKS = 12 };

#define LEAST_GROWTH_BYTES 4096.0

// Some of a history's points, from 0 to `last`.
struct series {
    const struct ht_site_history *history;
    const double *bytes;
    size_t last;
};

// Growth that seems to go on until `to`.
struct growth {
    double from, to;
    double bytes_per_point, error_per_point;
    double longest_wait; // The points that may pass without any.
};

// The lower envelope of a series is, at each point, the minimum of all later values: what was never given back. It
// never falls, so it is kept as a list of steps.
struct envelope {
    struct envelope_step {
        double point, bytes;
    } steps[HT_POINTS];
    size_t count;
    size_t end;         // The last point whose minimum has had as long to fall as earlier ones needed.
    double swing_bytes; // The most that was given back after the start-up.
    // Apart from the start-up and a negligible first part, the rise is in `later_count` steps, of which the first is at
    // `onset`.
    double onset;
    size_t later_count;
};

// Returns the longest time for which the history stayed well above its lower envelope.
static size_t find_minima(const double *bytes, size_t last, double *minima, double *swing_bytes) {
    minima[last] = bytes[last];
    for (size_t at = last; at--;)
        minima[at] = fmin(bytes[at], minima[at + 1]);
    *swing_bytes = 0;
    for (size_t at = last / 8; at <= last; at++)
        *swing_bytes = fmax(*swing_bytes, bytes[at] - minima[at]);
    size_t longest = 0, length = 0;
    bool is_high = false;
    for (size_t at = 0; at <= last; at++) {
        double above = bytes[at] - minima[at];
        is_high = above > 0 && (is_high || (at >= last / 8 && above > *swing_bytes / 4));
        length = above > 0 ? length + 1 : 0;
        longest = is_high ? ht_max(longest, length) : longest;
    }
    return longest;
}

// A short rise is one step, however many points it took.
static void find_steps(struct envelope *envelope, const double *minima, size_t longest_step) {
    for (size_t at = 1, past; at <= envelope->end; at = past + 1) {
        for (past = at; past <= envelope->end && minima[past] > minima[past - 1];)
            past++;
        size_t stride = past - at <= longest_step ? past - at : 1;
        for (size_t from = at - 1; from + 1 < past; from += stride)
            envelope->steps[envelope->count++] =
                (struct envelope_step){(double)(from + stride), minima[from + stride] - minima[from]};
    }
}

static void drop_lone_step(struct envelope *envelope, size_t first) {
    size_t largest = first;
    double next_bytes = 0;
    for (size_t at = first + 1; at < envelope->count; at++) {
        next_bytes = fmax(next_bytes, fmin(envelope->steps[largest].bytes, envelope->steps[at].bytes));
        largest = envelope->steps[at].bytes > envelope->steps[largest].bytes ? at : largest;
    }
    if (largest < envelope->count && envelope->steps[largest].bytes > 6 * next_bytes)
        memmove(&envelope->steps[largest], &envelope->steps[largest + 1],
                (--envelope->count - largest) * sizeof *envelope->steps);
}

static void find_onset(struct envelope *envelope, size_t first) {
    double whole = 0, passed = 0;
    for (size_t at = first; at < envelope->count; at++)
        whole += envelope->steps[at].bytes;
    for (size_t at = first; at < envelope->count; at++) {
        passed += envelope->steps[at].bytes;
        if (passed > whole / 50 && envelope->steps[at].bytes > whole / (4 * HT_POINTS) && !envelope->later_count++)
            envelope->onset = envelope->steps[at].point;
    }
}

// `bytes` runs from 0 to `last`. A step that dwarfs all the others, being something loaded once, is left out.
static void envelope_init(struct envelope *envelope, const double *bytes, size_t last) {
    double minima[HT_POINTS];
    *envelope = (struct envelope){0};
    envelope->end = last - find_minima(bytes, last, minima, &envelope->swing_bytes);
    find_steps(envelope, minima, last / 16);
    size_t first_after_start_up = 0;
    while (first_after_start_up < envelope->count && envelope->steps[first_after_start_up].point <= (double)last / 20)
        first_after_start_up++;
    drop_lone_step(envelope, first_after_start_up);
    find_onset(envelope, first_after_start_up);
}

static double share_within(const struct envelope *envelope, size_t at, double from, double to) {
    double start = at ? envelope->steps[at - 1].point : 0, end = envelope->steps[at].point;
    return fmax(fmin(end, to) - fmax(start, from), 0) / (end - start);
}

// Each step is spread over the wait for it, so that even steps and a buffer that doubles both make a straight line.
static double envelope_rise(const struct envelope *envelope, double from, double to) {
    double rise = 0;
    for (size_t at = 0; at < envelope->count; at++)
        rise += envelope->steps[at].bytes * share_within(envelope, at, from, to);
    return rise;
}

// The variance of envelope_rise, if the steps come at random.
static double envelope_variance(const struct envelope *envelope, double from, double to) {
    double variance = 0;
    for (size_t at = 1; at < envelope->count; at++)
        if (envelope->steps[at].point - envelope->steps[at - 1].point > 1)
            variance += pow(envelope->steps[at].bytes * share_within(envelope, at, from, to), 2);
    return variance;
}

// How many points may pass without a step before the growth is taken to be over. Needs three steps.
static double envelope_longest_wait(const struct envelope *envelope) {
    const struct envelope_step *last = &envelope->steps[envelope->count - 1];
    double longest = 0, next_longest = 0, longest_lately = 0;
    for (size_t at = 1; at < envelope->count; at++) {
        double since = envelope->steps[at - 1].point,
               wait = since >= envelope->onset ? envelope->steps[at].point - since : 0;
        next_longest = fmax(next_longest, fmin(longest, wait));
        longest = fmax(longest, wait);
        longest_lately = at >= envelope->count / 2 ? fmax(longest_lately, wait) : 0;
    }
    // One long wait, as between two loads, makes no pattern.
    double usual = fmin(longest_lately, 2.5 * next_longest);
    bool is_doubling = last->bytes > 1.4 * last[-1].bytes && last[-1].bytes > 1.4 * last[-2].bytes;
    // A program may well rest for a moment between its work and its end, and that adds to the wait for a step.
    double length = last->point - envelope->onset;
    return fmax(fmax((is_doubling ? 2.3 : 1.5) * usual, 0.18 * length), 1.15 * usual + 0.12 * length);
}

static size_t first_point_of(const struct series *series) {
    return (size_t)(series->bytes - series->history->bytes);
}

static double error_between(const struct series *series, double from, double to) {
    size_t first = first_point_of(series);
    return sqrt(ht_change_variance(series->history, first + (size_t)fmax(from, 0), first + (size_t)ceil(to)));
}

struct line {
    double slope, error, scatter;
};

// By least squares, through three or more values that are one unit apart.
static struct line line_through(const double *values, size_t count) {
    double centre = (double)(count - 1) / 2, mean = 0, spread = 0, slope = 0, misfit = 0;
    for (size_t at = 0; at < count; at++) {
        mean += values[at] / (double)count;
        spread += ((double)at - centre) * ((double)at - centre);
        slope += ((double)at - centre) * values[at];
    }
    slope /= spread;
    for (size_t at = 0; at < count; at++) {
        double distance = values[at] - mean - slope * ((double)at - centre);
        misfit += distance * distance / (double)(count - 2);
    }
    return (struct line){slope, sqrt(misfit / spread), sqrt(misfit)};
}

// A warm-up slows down all the time. A leak beside a cache slows down once, and then keeps its rate.
static bool keeps_rate(const struct series *series, const struct envelope *envelope, double end) {
    double third = (end - envelope->onset) / 3, rises[3], errors[3];
    for (size_t part = 0; part < 3; part++) {
        double from = envelope->onset + third * (double)part, to = fmin(from + third, end);
        rises[part] = envelope_rise(envelope, from, to);
        errors[part] = fmax(error_between(series, from, to), sqrt(envelope_variance(envelope, from, to)));
    }
    double middle = end - 1.5 * third;
    bool has_slowed = rises[0] - 2 * rises[2] > hypot(errors[0], 2 * errors[2]);
    size_t step_count = 0;
    while (step_count < envelope->count &&
           envelope->steps[envelope->count - 1 - step_count].point > envelope->onset + third)
        step_count++;
    if (step_count < (has_slowed ? LEAST_STEPS : 2) ||
        envelope_rise(envelope, middle, end) < (has_slowed ? 3.5 : 2) * error_between(series, middle, end))
        return false;
    // Something that was loaded near the end, long after all the rest, has no rate yet.
    double last_sixth = envelope_rise(envelope, end - third / 2, end);
    if (rises[1] + rises[2] - last_sixth < last_sixth / 3)
        return false;
    if (rises[2] + (has_slowed ? 0 : hypot(errors[2], 0.65 * errors[1])) >= 0.65 * rises[1])
        return true;
    return last_sixth - error_between(series, end - third, end) >= 0.85 * (rises[2] - last_sixth);
}

// The rate over the longest stretch that agrees with the latest one.
static struct growth growth_of(const struct series *series, const struct envelope *envelope, double end) {
    struct growth growth = {0};
    for (int sixths = 2; sixths <= 6; sixths++) {
        double span = (end - envelope->onset) * sixths / 6, from = fmax(end - span, 0);
        double rate = envelope_rise(envelope, from, end) / span, error = error_between(series, from, end) / span;
        double step_error = sqrt(envelope_variance(envelope, growth.from, end)) / (end - growth.from);
        double allowed = 1.5 * fmax(growth.error_per_point, step_error) + growth.bytes_per_point / 20;
        if (sixths > 2 && fabs(rate - growth.bytes_per_point) > allowed)
            break;
        growth = (struct growth){from, end, rate, error, envelope_longest_wait(envelope)};
    }
    return growth;
}

// A saw's lower envelope rises too: in its last tooth, and because its troughs are caught at a different height each
// time. But it climbs no higher than the teeth before.
static bool is_saw(const struct series *series, const struct envelope *envelope, double end) {
    size_t from = (size_t)(end - (end - envelope->onset) / 2), start = series->last / 8, holds = 0;
    double rise = envelope_rise(envelope, (double)from, end), fallen = 0;
    double new_high = ht_highest(series->bytes, from, series->last) - ht_highest(series->bytes, start, from);
    for (size_t at = start; at < series->last; at++) {
        fallen += fmax(series->bytes[at] - series->bytes[at + 1], 0);
        holds += series->bytes[at + 1] >= series->bytes[at];
    }
    bool has_long_teeth = series->last - envelope->end > series->last / 8;
    return new_high < rise / 4 && rise < envelope->swing_bytes && (has_long_teeth || rise * (double)holds < fallen);
}

static bool has_rising_envelope(const struct series *series, struct growth *growth) {
    struct envelope envelope;
    envelope_init(&envelope, series->bytes, ht_min(series->last, (size_t)HT_LAST_POINT));
    if (envelope.count < LEAST_STEPS || envelope.later_count < LEAST_LATER_STEPS || envelope.end < series->last * 2 / 3)
        return false;
    double end = envelope.steps[envelope.count - 1].point, rise = envelope_rise(&envelope, envelope.onset, end);
    if (end - envelope.onset < (double)series->last / 5 ||
        (double)envelope.end - end > envelope_longest_wait(&envelope) ||
        rise < fmax(LEAST_GROWTH_BYTES, 3 * error_between(series, envelope.onset, end)))
        return false;
    *growth = growth_of(series, &envelope, end);
    return !is_saw(series, &envelope, end) && keeps_rate(series, &envelope, end);
}

// Where a site swings too much for its lower envelope to show, the means of its later blocks of time may still lie on a
// line.
static bool has_rising_mean(const struct series *series, size_t from, struct growth *growth) {
    double means[BLOCKS] = {0}, span = (double)(series->last - from + 1) / (double)BLOCKS;
    if (span < 2)
        return false;
    for (size_t block = 0, start = from, end; block < BLOCKS; block++, start = end) {
        end = from + (size_t)lround(span * (double)(block + 1));
        for (size_t at = start; at < end; at++)
            means[block] += series->bytes[at] / (double)(end - start);
    }
    struct line whole = line_through(means, BLOCKS);
    struct line early = line_through(means, BLOCKS / 2), late = line_through(means + BLOCKS / 2, BLOCKS / 2);
    double rise = whole.slope * (double)BLOCKS,
           sampling_error = error_between(series, (double)from, (double)series->last);
    *growth = (struct growth){(double)from, (double)series->last, whole.slope / span,
                              hypot(whole.error, sampling_error / (double)BLOCKS) / span, (double)series->last / 6};
    // The mean rises too where batches only come more often, but then its lows do not.
    size_t third = (series->last - from) / 3, late_from = series->last - third;
    double lift =
        ht_lowest(series->bytes, late_from, series->last) - ht_lowest(series->bytes, late_from - third, late_from);
    return whole.slope >= 6 * whole.error && lift >= rise / 12 &&
           rise >= fmax(LEAST_GROWTH_BYTES, 2.5 * sampling_error) && late.slope + late.error >= 0.8 * early.slope &&
           fmin(early.slope, late.slope) >= 0.4 * whole.slope;
}

static bool swings(const struct series *series) {
    size_t falls = 0;
    for (size_t at = series->last / 4; at < series->last; at++)
        falls += series->bytes[at + 1] < series->bytes[at];
    return falls >= LEAST_STEPS;
}

// Noise lifts the lower envelope of a full cache for a while, so this asks the history itself whether its last stretch
// is flat.
static bool has_levelled_off(const struct series *series, const struct growth *growth) {
    double last = (double)series->last, length = growth->to - growth->from;
    for (size_t span = (size_t)fmax(1.3 * growth->longest_wait, last / 8) + 1; span < series->last / 2; span += 4) {
        struct line tail = line_through(series->bytes + series->last - span, span + 1);
        double noise = fmax(error_between(series, last - (double)span, last),
                            growth->error_per_point * sqrt(length * (double)span));
        double swing = 3 * sqrt(fmax(tail.scatter * tail.scatter - noise * noise / 2, 0));
        double shortfall = (growth->bytes_per_point - tail.slope) * (double)span;
        if (tail.slope < growth->bytes_per_point / 3 && shortfall > 2 * hypot(noise, swing))
            return true;
    }
    return false;
}

// The samples of a full cache dip by chance, and their way back up to where they were is a rising lower envelope.
static bool has_only_recovered(const struct series *series) {
    size_t middle = series->last / 2, late = series->last - series->last / 4;
    double new_high = ht_highest(series->bytes, late, series->last) - ht_highest(series->bytes, 0, middle);
    return fabs(new_high) < 1.5 * error_between(series, (double)middle, (double)series->last);
}

// A service that frees everything as it stops has leaked all along. What began late and was freed is a job's last
// stage.
static bool was_last_stage(const struct series *series) {
    double level = series->bytes[series->last];
    return series->history->returned_bytes > 0.75 * level && series->bytes[series->last / 3] < level / 20;
}

// Most of it came within a short time, and then it was left alone.
static bool was_loaded_once(const struct series *series) {
    const double *moved = series->history->moved_bytes + first_point_of(series);
    double level = series->bytes[series->last];
    size_t start = 0, end = 0;
    while (start < series->last && series->bytes[start] < 0.1 * level)
        start++;
    while (end < series->last && series->bytes[end] < 0.9 * level)
        end++;
    size_t deadline = ht_min(start + series->last / 8 + 1, series->last);
    return level > 0 && end <= deadline && moved[series->last] - moved[deadline] <= level / 4 &&
           ht_highest(series->bytes, 0, series->last) <= 2 * level;
}

bool ht_may_be_growing(struct ht_sketch sketch) {
    return sketch.rise_count >= LEAST_STEPS && sketch.last_bytes >= LEAST_GROWTH_BYTES;
}

static bool grows(const struct series *series, struct growth *growth) {
    if (has_rising_envelope(series, growth))
        return true;
    return swings(series) &&
           (has_rising_mean(series, series->last / 4, growth) || has_rising_mean(series, series->last / 2, growth));
}

// A start-up that took more than was ever held again says nothing of what follows. Returns the point after it, or 0.
static size_t end_of_early_spike(const struct series *series) {
    size_t end = 0;
    double later = ht_highest(series->bytes, series->last / 3, series->last);
    for (size_t at = 0; at < series->last / 3; at++)
        end = series->bytes[at] > later ? at + 1 : end;
    while (end && end < series->last / 3 && series->bytes[end + 1] < series->bytes[end])
        end++;
    return end;
}

static double fallen_since(const struct series *series, size_t from) {
    double fallen = 0;
    for (size_t at = from; at < series->last; at++)
        fallen += fmax(series->bytes[at] - series->bytes[at + 1], 0);
    return fallen;
}

// The few samples of a small cache wander, and from a low to a high they may rise by four or five standard errors.
static bool may_have_wandered(const struct series *series, const struct growth *growth) {
    double rise = growth->bytes_per_point * (growth->to - growth->from);
    double variance = series->history->variance[first_point_of(series) + series->last];
    return growth->bytes_per_point < 5.5 * growth->error_per_point &&
           fallen_since(series, (size_t)growth->from) > rise / 2 &&
           pow(series->bytes[series->last], 2) < 100 * variance;
}

// Whether a leak at an even rate could well have left this history, whose samples are too few to show a shape.
static bool could_be_leak(const struct series *series) {
    enum { MOST_SAMPLES = 40 };
    const struct ht_site_history *history = series->history;
    size_t first = first_point_of(series), last = series->last, last_rise = last;
    double level = series->bytes[last], variance = history->variance[first + last];
    double rise = level - series->bytes[last / 8], error = error_between(series, (double)last / 8, (double)last);
    if (rise < LEAST_GROWTH_BYTES || variance <= 0 || error <= 0 || level * level > (double)MOST_SAMPLES * variance)
        return false;
    while (last_rise && series->bytes[last_rise] <= series->bytes[last_rise - 1])
        last_rise--;
    // A leak gives nothing back, and its samples come as often late as early.
    double freed = fallen_since(series, last / 8);
    double half = series->bytes[last / 2] - series->bytes[last / 8], early = series->bytes[last / 8];
    return freed <= rise / 2 && pow((double)last_rise / (double)last, rise * rise / (error * error)) > 0.02 &&
           half - 0.43 * rise <= 1.25 * error && early <= fmax(rise, 4 * error);
}

static struct ht_trend trend_without_growth(const struct series *series) {
    if (!could_be_leak(series))
        return (struct ht_trend){was_loaded_once(series) ? HT_STEADY : HT_PLATEAU};
    size_t from = series->last / 8;
    double points = (double)(series->last - from);
    return (struct ht_trend){HT_UNSURE, (series->bytes[series->last] - series->bytes[from]) / points,
                             error_between(series, (double)from, (double)series->last) / points,
                             (uint32_t)(first_point_of(series) + from)};
}

struct ht_trend ht_trend_of(const struct ht_site_history *history) {
    struct series whole = {history, history->bytes + history->first_point, history->point_count - 1};
    size_t start = end_of_early_spike(&whole);
    struct series series = {history, whole.bytes + start, whole.last - start};
    struct growth growth;
    if (series.last < LEAST_POINTS || !grows(&series, &growth) || has_levelled_off(&series, &growth) ||
        has_only_recovered(&series) || was_last_stage(&whole))
        return trend_without_growth(&whole);
    bool is_unsure = may_have_wandered(&series, &growth);
    return (struct ht_trend){is_unsure ? HT_UNSURE : HT_GROWING, growth.bytes_per_point,
                             (is_unsure ? 3 : 1) * growth.error_per_point,
                             (uint32_t)(first_point_of(&series) + (size_t)growth.from)};
}
