// Ghost exchange in both orders, and reductions of every kind of field.
#include "job.h"

enum { HEIGHT = 5, MOST = (N + 4) * (HEIGHT + 2) };

#define REDUCE(element, reduction, field, result) \
    krylith_reduce_fields(job.context, element, 1, (int[]){reduction}, &field, KRYLITH_ALL_RANKS, 1, result)

// The slow direction is periodic, has N points and two ghost layers, and is cut as the job's rows or evenly.
static void exchange(KrylithFlags flags, int is_even) {
    const int slow = flags ? 1 : 0, fast = 1 - slow;
    int64_t shape[2], widths[2], corner[2] = {0}, sides[2], length;
    int periodic[2] = {0};
    shape[slow] = N, widths[slow] = 2, periodic[slow] = 1, corner[slow] = job.first, sides[slow] = job.rows;
    shape[fast] = sides[fast] = HEIGHT, widths[fast] = 1;
    KrylithGrid *grid;
    if (is_even) OK(krylith_grid_create(job.context, flags, 2, shape, widths, periodic, (int[]){slow, fast}, &grid));
    else OK(krylith_grid_create_from_boxes(job.context, flags, 2, shape, widths, periodic, corner, sides, &grid));
    OK(krylith_grid_box(grid, 2, corner, sides, &length));
    CHECK(sides[slow] == (is_even ? N / job.ranks : job.rows) && sides[fast] == HEIGHT);

    int16_t points[MOST], expected[MOST];
    double copies[MOST];
    for (int at = 0; at < length; at++) {
        int i = corner[slow] + at / (HEIGHT + 2) - 2, j = at % (HEIGHT + 2) - 1;
        expected[at] = j < 0 || j == HEIGHT ? -1 : (i + N) % N * HEIGHT + j;
        copies[at] = points[at] = i >= corner[slow] && i < corner[slow] + sides[slow] ? expected[at] : -1;
    }
    KrylithField *field, *on_vector, *bare;
    KrylithVector *vector;
    OK(krylith_field_create(grid, KRYLITH_INT16, length, points, &field));
    OK(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, length, copies, &vector));
    OK(krylith_field_create_from_vector(vector, grid, &on_vector));
    INVALID(krylith_field_create(grid, KRYLITH_INT16, length - job.is_last, points, &bare),
            "its box of the grid needs");
    OK(krylith_field_create(grid, KRYLITH_INT16, job.is_last ? sides[0] * sides[1] : length, points, &bare));
    INVALID(krylith_field_exchange(bare), "has no ghost layers");
    krylith_vector_destroy(vector);
    krylith_grid_destroy(grid);
    OK(krylith_field_exchange(field));
    OK(krylith_field_exchange(on_vector));
    for (int at = 0; at < length; at++) CHECK(points[at] == expected[at] && copies[at] == expected[at]);

    int32_t found[4] = {0};
    const KrylithReduction reductions[] = {KRYLITH_COUNT, KRYLITH_SUM, KRYLITH_MEAN, KRYLITH_MAXIMUM};
    KrylithField *fields[] = {field, on_vector, field, on_vector};
    OK(krylith_reduce_fields(job.context, KRYLITH_INT32, 4, reductions, fields, job.ranks - 1, 4,
                             job.is_last ? found : NULL));
    CHECK(!job.is_last || (found[0] == 60 && found[1] == 1770 && found[2] == 29 && found[3] == 59));
    INVALID(krylith_reduce_fields(job.context, KRYLITH_UINT8, 2, reductions, fields, 0, 2, found), "does not fit");
    INVALID(krylith_reduce_fields(job.context, KRYLITH_INT32, 2, reductions, fields, 0, 3, found), "`length` is 3");
    INVALID(krylith_reduce_fields(job.context, KRYLITH_INT32, 2, reductions, fields, 3, 2, found), "`root` is 3");
    if (job.ranks > 1) INVALID(REDUCE(KRYLITH_INT32, KRYLITH_SUM, fields[job.is_last], found), "disagree");
    krylith_field_destroy(field);
    krylith_field_destroy(on_vector);
    krylith_field_destroy(bare);
}

// The weights and the number of the points above a threshold.
static void add(void *data, double *state, const void *point, double weight) {
    if (!(*(const float *)point > *(float *)data)) return;
    state[0] += weight;
    state[1]++;
}

static void merge(void *data, double *state, const double *later) {
    (void)data;
    state[0] += later[0];
    state[1] += later[1];
}

static void arrays(void) {
    float values[] = {1, NAN, 4}, threshold = 2;
    uint8_t weights[] = {1, 0, 2};
    KrylithField *field, *weighting, *other;
    double found[3];
    OK(krylith_field_create_array(job.context, KRYLITH_FLOAT, 0, 3, values, &field));
    OK(krylith_field_create_array(job.context, KRYLITH_UINT8, KRYLITH_REPLICATED, 3, weights, &weighting));
    OK(REDUCE(KRYLITH_DOUBLE, KRYLITH_SUM, weighting, found));
    CHECK(found[0] == 3);
    OK(krylith_field_set_weights(field, weighting));
    krylith_field_destroy(weighting);
    const KrylithReduction norms[] = {KRYLITH_NORM1, KRYLITH_NORM2, KRYLITH_NORM3, KRYLITH_NORM4};
    for (int p = 1; p <= 4; p++) {
        OK(REDUCE(KRYLITH_DOUBLE, norms[p - 1], field, found));
        CHECK(fabs(found[0] - pow((1 + 2 * pow(4, p)) / 3, 1.0 / p)) < 1e-14);
    }
    double state[2] = {0};
    OK(krylith_field_reduce_custom(field, add, merge, &threshold, 2, state));
    CHECK(state[0] == 2 * job.ranks && state[1] == job.ranks);
    INVALID(krylith_field_reduce_custom(field, add, job.is_last ? NULL : merge, NULL, 2, state), "`merge` is a null");
    INVALID(krylith_field_reduce_custom(field, add, merge, NULL, 17, state), "`length` is 17");
    OK(krylith_field_set_weights(field, NULL));
    OK(REDUCE(KRYLITH_DOUBLE, KRYLITH_NORM_INF, field, found));
    CHECK(isnan(found[0]));
    INVALID(REDUCE(KRYLITH_DOUBLE, KRYLITH_DOT, field, found), "no reduction of fields");
    INVALID(krylith_field_exchange(field), "has no ghost layers");
    krylith_field_destroy(field);

    // Integer sums are exact.
    int64_t large[] = {(INT64_C(1) << 60) + 1, job.rank}, sums[2];
    OK(krylith_field_create_array(job.context, KRYLITH_INT64, KRYLITH_ELEMENTWISE, 2, large, &field));
    OK(krylith_reduce_fields(job.context, KRYLITH_INT64, 1, (int[]){KRYLITH_SUM}, &field, KRYLITH_ALL_RANKS, 2, sums));
    CHECK(sums[0] == job.ranks * large[0] && sums[1] == job.ranks * (job.ranks - 1) / 2);
    krylith_field_destroy(field);

    // Rows 2 and 3 of the last column of a Fortran array a(4, 3).
    const int64_t shape[] = {4, 3}, corner[] = {1, 2}, sides[] = {2, 1};
    void *memory = (void *)counting;
    OK(krylith_field_create_in_box(job.context, KRYLITH_DOUBLE, KRYLITH_COLUMN_MAJOR, 2, shape, corner, sides, memory,
                                   &field));
    OK(REDUCE(KRYLITH_DOUBLE, KRYLITH_MINIMUM, field, found));
    CHECK(found[0] == 10);
    krylith_field_destroy(field);
    OK(krylith_field_create_in_box(job.context, KRYLITH_DOUBLE, 0, 2, shape, corner, job.is_last ? shape : sides,
                                   memory, &field));
    INVALID(REDUCE(KRYLITH_DOUBLE, KRYLITH_SUM, field, found), "does not lie within");
    krylith_field_destroy(field);
    INVALID(krylith_field_create_array(job.context, job.is_last ? 13 : KRYLITH_INT8, 0, 2, large, &other),
            "`element` is 13");
}

int main(void) {
    begin_job(NULL);
    for (int k = 0; k < 4; k++) exchange(k % 2 * KRYLITH_COLUMN_MAJOR, k / 2);
    arrays();
    KrylithGrid *grid;
    const int64_t shape[] = {4, job.is_last ? -4 : 4};
    INVALID(krylith_grid_create(job.context, 0, 2, shape, NULL, NULL, NULL, &grid), "`shape` is -4");
    INVALID(krylith_grid_create(job.context, 0, -1, shape, NULL, NULL, NULL, &grid), "`dimensions` is -1");
    INVALID(krylith_grid_create_from_boxes(job.context, 0, 1, shape, NULL, NULL, (int64_t[]){0}, (int64_t[]){1}, &grid),
            "box");
    end_job("grids");
}
