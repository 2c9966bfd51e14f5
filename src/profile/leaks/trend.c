#include "profile/leaks/trend.h"

#include "profile/leaks/envelope.h"

const char *const ht_verdict_names[HT_VERDICT_COUNT] = {"growing", "plateau", "steady"};

enum { LEAST_POINTS = 16, LEAST_STEPS = 4, LEAST_LATER_STEPS = 3, BLOCKS = 12 };

#define LEAST_GROWTH_BYTES 4096.0

// Some of a history's points, from 0 to `last`.
struct series {
    const struct ht_site_history *history;
    const double *bytes;
    size_t last;
};

// Growth that seems to go on until `to`.
struct climb {
    double from, to;
    double bytes_per_point, error_per_point;
    double patience; // The points that may pass without any.
};

static size_t first_point_of(const struct series *series) {
    return (size_t)(series->bytes - series->history->bytes);
}

static double error_between(const struct series *series, double from, double to) {
    size_t first = first_point_of(series);
    return sqrt(ht_change_variance(series->history, first + (size_t)fmax(from, 0), first + (size_t)ceil(to)));
}

static double highest(const double *values, size_t from, size_t to) {
    double most = values[from];
    for (size_t at = from; at <= to; at++)
        most = fmax(most, values[at]);
    return most;
}

static double lowest(const double *values, size_t from, size_t to) {
    double least = values[from];
    for (size_t at = from; at <= to; at++)
        least = fmin(least, values[at]);
    return least;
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

// A warm-up slows down all the time. A leak beside a cache slows down once, and then keeps its pace.
static bool keeps_pace(const struct series *series, const struct ht_envelope *stairs, double end) {
    double third = (end - stairs->onset) / 3, rises[3], errors[3];
    for (size_t part = 0; part < 3; part++) {
        double from = stairs->onset + third * (double)part, to = fmin(from + third, end);
        rises[part] = ht_envelope_rise(stairs, from, to);
        errors[part] = fmax(error_between(series, from, to), sqrt(ht_envelope_variance(stairs, from, to)));
    }
    double middle = end - 1.5 * third;
    bool has_slowed = rises[0] - 2 * rises[2] > hypot(errors[0], 2 * errors[2]);
    size_t step_count = 0;
    while (step_count < stairs->count && stairs->steps[stairs->count - 1 - step_count].point > stairs->onset + third)
        step_count++;
    if (step_count < (has_slowed ? LEAST_STEPS : 2) ||
        ht_envelope_rise(stairs, middle, end) < (has_slowed ? 3.5 : 2) * error_between(series, middle, end))
        return false;
    // Something that was loaded near the end, long after all the rest, has no pace yet.
    double last_sixth = ht_envelope_rise(stairs, end - third / 2, end);
    if (rises[1] + rises[2] - last_sixth < last_sixth / 3)
        return false;
    if (rises[2] + (has_slowed ? 0 : hypot(errors[2], 0.65 * errors[1])) >= 0.65 * rises[1])
        return true;
    return last_sixth - error_between(series, end - third, end) >= 0.85 * (rises[2] - last_sixth);
}

// The rate over the longest stretch that agrees with the latest one.
static struct climb climb_of(const struct series *series, const struct ht_envelope *stairs, double end) {
    struct climb climb = {0};
    for (int sixths = 2; sixths <= 6; sixths++) {
        double span = (end - stairs->onset) * sixths / 6, from = fmax(end - span, 0);
        double rate = ht_envelope_rise(stairs, from, end) / span, error = error_between(series, from, end) / span;
        double bumps = sqrt(ht_envelope_variance(stairs, climb.from, end)) / (end - climb.from);
        double allowed = 1.5 * fmax(climb.error_per_point, bumps) + climb.bytes_per_point / 20;
        if (sixths > 2 && fabs(rate - climb.bytes_per_point) > allowed)
            break;
        climb = (struct climb){from, end, rate, error, ht_envelope_patience(stairs)};
    }
    return climb;
}

// A saw's floor rises too: in its last tooth, and because its troughs are caught at a different height each time. But
// it climbs no higher than the teeth before.
static bool is_saw(const struct series *series, const struct ht_envelope *stairs, double end) {
    size_t from = (size_t)(end - (end - stairs->onset) / 2), start = series->last / 8, holds = 0;
    double rise = ht_envelope_rise(stairs, (double)from, end), fallen = 0;
    double new_high = highest(series->bytes, from, series->last) - highest(series->bytes, start, from);
    for (size_t at = start; at < series->last; at++) {
        fallen += fmax(series->bytes[at] - series->bytes[at + 1], 0);
        holds += series->bytes[at + 1] >= series->bytes[at];
    }
    bool has_long_teeth = series->last - stairs->end > series->last / 8;
    return new_high < rise / 4 && rise < stairs->swing_bytes && (has_long_teeth || rise * (double)holds < fallen);
}

static bool has_rising_floor(const struct series *series, struct climb *climb) {
    struct ht_envelope stairs;
    ht_envelope_init(&stairs, series->bytes, series->last);
    if (stairs.count < LEAST_STEPS || stairs.later_count < LEAST_LATER_STEPS || stairs.end < series->last * 2 / 3)
        return false;
    double end = stairs.steps[stairs.count - 1].point, rise = ht_envelope_rise(&stairs, stairs.onset, end);
    if (end - stairs.onset < (double)series->last / 5 || (double)stairs.end - end > ht_envelope_patience(&stairs) ||
        rise < fmax(LEAST_GROWTH_BYTES, 3 * error_between(series, stairs.onset, end)))
        return false;
    *climb = climb_of(series, &stairs, end);
    return !is_saw(series, &stairs, end) && keeps_pace(series, &stairs, end);
}

// Where a site swings too much for its floor to show, the means of its later blocks of time may still lie on a line.
static bool has_rising_mean(const struct series *series, size_t from, struct climb *climb) {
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
    *climb = (struct climb){(double)from, (double)series->last, whole.slope / span,
                            hypot(whole.error, sampling_error / (double)BLOCKS) / span, (double)series->last / 6};
    // The mean rises too where batches only come more often, but then its lows do not.
    size_t third = (series->last - from) / 3, late_from = series->last - third;
    double lift = lowest(series->bytes, late_from, series->last) - lowest(series->bytes, late_from - third, late_from);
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

// Noise lifts the floor of a full cache for a while, so this asks the history itself whether its last stretch is flat.
static bool has_levelled_off(const struct series *series, const struct climb *climb) {
    double last = (double)series->last, length = climb->to - climb->from;
    for (size_t span = (size_t)fmax(1.3 * climb->patience, last / 8) + 1; span < series->last / 2; span += 4) {
        struct line tail = line_through(series->bytes + series->last - span, span + 1);
        double noise = fmax(error_between(series, last - (double)span, last),
                            climb->error_per_point * sqrt(length * (double)span));
        double swing = 3 * sqrt(fmax(tail.scatter * tail.scatter - noise * noise / 2, 0));
        double shortfall = (climb->bytes_per_point - tail.slope) * (double)span;
        if (tail.slope < climb->bytes_per_point / 3 && shortfall > 2 * hypot(noise, swing))
            return true;
    }
    return false;
}

// The samples of a full cache dip by chance, and their way back up to where they were is a rising floor.
static bool has_only_recovered(const struct series *series) {
    size_t middle = series->last / 2, late = series->last - series->last / 4;
    double new_high = highest(series->bytes, late, series->last) - highest(series->bytes, 0, middle);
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
           highest(series->bytes, 0, series->last) <= 2 * level;
}

bool ht_may_be_growing(struct ht_sketch sketch) {
    return sketch.rise_count >= LEAST_STEPS && sketch.last_bytes >= LEAST_GROWTH_BYTES;
}

static bool climbs(const struct series *series, struct climb *climb) {
    if (has_rising_floor(series, climb))
        return true;
    return swings(series) &&
           (has_rising_mean(series, series->last / 4, climb) || has_rising_mean(series, series->last / 2, climb));
}

// A start-up that took more than was ever held again says nothing of what follows. Returns the point after it, or 0.
static size_t end_of_early_spike(const struct series *series) {
    size_t end = 0;
    double later = highest(series->bytes, series->last / 3, series->last);
    for (size_t at = 0; at < series->last / 3; at++)
        end = series->bytes[at] > later ? at + 1 : end;
    while (end && end < series->last / 3 && series->bytes[end + 1] < series->bytes[end])
        end++;
    return end;
}

struct ht_trend ht_trend_of(const struct ht_site_history *history) {
    struct series whole = {history, history->bytes + history->first_point, history->point_count - 1};
    size_t start = end_of_early_spike(&whole);
    struct series series = {history, whole.bytes + start, whole.last - start};
    struct climb climb;
    if (series.last < LEAST_POINTS || !climbs(&series, &climb) || has_levelled_off(&series, &climb) ||
        has_only_recovered(&series) || was_last_stage(&whole))
        return (struct ht_trend){was_loaded_once(&whole) ? HT_STEADY : HT_PLATEAU};
    return (struct ht_trend){HT_GROWING, climb.bytes_per_point, climb.error_per_point,
                             (uint32_t)(first_point_of(&series) + (size_t)climb.from)};
}
