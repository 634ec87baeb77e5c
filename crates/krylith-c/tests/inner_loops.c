// What the calls of an inner loop send, and what becomes of a bad vector on one rank, without KRYLITH_CHECK_RANKS.
#include "job.h"

static int64_t collectives(void) {
    int64_t count;
    OK(krylith_context_counters(job.context, NULL, &count, NULL));
    return count;
}

// A first call may set something up.
#define SENDS(count, call)                                              \
    do {                                                                \
        OK(call);                                                       \
        int64_t before = collectives();                                 \
        OK(call);                                                       \
        CHECK(collectives() - before == (job.ranks > 1 ? (count) : 0)); \
    } while (0)

#define ONLY_LAST_FAILS(call, words) (job.is_last ? INVALID(call, words) : OK(call))

static KrylithStatus overlapped_sum(KrylithVector *x, double *sum) {
    KrylithPending *pending;
    KrylithStatus status =
        krylith_reduce_vectors_begin(job.context, KRYLITH_DOUBLE, 1, (int[]){KRYLITH_SUM}, &x, NULL, &pending);
    if (status == KRYLITH_OK) status = krylith_pending_finish(pending, 1, sum);
    krylith_pending_destroy(pending);
    return status;
}

static void reductions(void) {
    KrylithVector *x = vector_of(counting), *both[] = {x, x}, *broken[] = {x, job.is_last ? NULL : x};
    const KrylithReduction two[] = {KRYLITH_MAXIMUM, KRYLITH_DOT};
    double found[2];
    INVALID(krylith_vector_dot(x, broken[1], found), "`y` is a null");
    INVALID(krylith_vector_norm(x, KRYLITH_NORM_INF, job.is_last ? NULL : found), "`result` is a null");
    INVALID(krylith_vector_norm(x, KRYLITH_MEAN, found), "`norm` is 10");
    INVALID(krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 2, two, both, broken, found), "`y` is a null");
    KrylithPending *pending;
    ONLY_LAST_FAILS(krylith_reduce_vectors_begin(job.context, KRYLITH_DOUBLE, 2, two, both, broken, &pending), "`y`");
    CHECK(job.is_last ? !pending : !krylith_pending_finish(pending, 2, found) && isnan(found[0]));
    krylith_pending_destroy(pending);

    SENDS(1, krylith_vector_dot(x, x, found));
    CHECK(found[0] == 650);
    SENDS(1, krylith_vector_norm(x, KRYLITH_NORM1, found));
    SENDS(1, krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 2, two, both, both, found));
    CHECK(found[0] == N && found[1] == 650);
    SENDS(1, overlapped_sum(x, found));
    CHECK(found[0] == 78);

    // A NaN of the caller's own is no error.
    if (job.is_last) OK(krylith_vector_fill(x, D(NAN)));
    OK(krylith_vector_dot(x, x, found));
    CHECK(isnan(found[0]));
    krylith_vector_destroy(x);
}

static void products(void) {
    KrylithMatrix *a = matrix_of(-1, 4, -2);
    KrylithVector *x = vector_of(counting), *y = vector_of(zeros), *broken = job.is_last ? NULL : x;
    KrylithPreconditioner *ilu;
    KrylithTriangular *upper;
    double image[N];
    OK(krylith_preconditioner_create(a, "pc = {kind = 'ilu0', overlap = 1}", &ilu));
    OK(krylith_triangular_create(a, KRYLITH_UPPER, 0, &upper));
    ONLY_LAST_FAILS(krylith_matrix_apply(a, KRYLITH_TRANSPOSE, broken, y), "`x` is a null");
    CHECK(job.is_last ? holds(y, zeros) : !job.rows || isnan(entries_of(y)[job.rows - 1]));
    ONLY_LAST_FAILS(krylith_preconditioner_apply(ilu, KRYLITH_PLAIN, broken, y), "`x` is a null");
    ONLY_LAST_FAILS(krylith_triangular_solve(upper, KRYLITH_PLAIN, D(1), broken, y), "`x` is a null");

    SENDS(0, krylith_preconditioner_apply(ilu, KRYLITH_PLAIN, x, y));
    SENDS(0, krylith_triangular_solve(upper, KRYLITH_PLAIN, D(1), x, y));
    SENDS(0, krylith_matrix_apply(a, KRYLITH_PLAIN, x, y));
    multiply(-1, 4, -2, counting, image);
    CHECK(holds(y, image));
    krylith_triangular_destroy(upper);
    krylith_preconditioner_destroy(ilu);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
    krylith_matrix_destroy(a);
}

static void ghosts_and_grids(void) {
    KrylithVector *x;
    OK(krylith_vector_create_ghosted(job.context, KRYLITH_DOUBLE, 0, job.rows, 1, (int64_t[]){0}, &x));
    SENDS(0, krylith_vector_update_ghosts(x, KRYLITH_FORWARD));
    SENDS(0, krylith_vector_update_ghosts(x, KRYLITH_SUM));
    krylith_vector_destroy(x);

    KrylithGrid *grid;
    KrylithField *field;
    int64_t corner, side, length, count;
    OK(krylith_grid_create(job.context, 0, 1, (int64_t[]){N}, (int64_t[]){1}, NULL, NULL, &grid));
    OK(krylith_grid_box(grid, 1, &corner, &side, &length));
    OK(krylith_vector_create(job.context, KRYLITH_DOUBLE, length, &x));
    OK(krylith_field_create_from_vector(x, grid, &field));
    SENDS(0, krylith_field_exchange(field));
    SENDS(1, krylith_reduce_fields(job.context, KRYLITH_INT64, 1, (int[]){KRYLITH_COUNT}, &field, -1, 1, &count));
    CHECK(count == N);
    krylith_field_destroy(field);
    krylith_vector_destroy(x);
    krylith_grid_destroy(grid);
}

int main(void) {
    begin_job(NULL);
    reductions();
    products();
    ghosts_and_grids();
    end_job("inner loops");
}
