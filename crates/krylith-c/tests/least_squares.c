// Fits a line to N points, on one rank or on three.
#include "job.h"

static int is_line(const KrylithVector *x, double offset, double slope) {
    const double *entries = entries_of(x);
    return !job.is_last || (fabs(entries[0] - offset) < 1e-9 && fabs(entries[1] - slope) < 1e-9);
}

int main(void) {
    begin_job("cpu");
    int64_t rows[2 * N], columns[2 * N], entries = 0, iterations;
    double values[2 * N], noisy[N], residual, estimate;
    EACH_ROW(row) for (int column = 0; column < 2; column++) {
        rows[entries] = row;
        columns[entries] = column;
        values[entries++] = column ? row : 1;
    }
    // The second differences 1, -2, 1 are orthogonal to every line.
    for (int row = 0; row < N; row++) noisy[row] = 3 - 2 * row + (row % 3 == 1 ? -2 : 1);
    KrylithMatrix *a;
    OK(krylith_matrix_create_coo64(job.context, KRYLITH_DOUBLE, 0, job.rows, job.is_last ? 2 : 0, entries, rows, columns,
                                   values, &a));
    KrylithVector *loads[2] = {vector_of(counting), vector_of(noisy)}, *x[2];
    const KrylithVector *b[2] = {loads[0], loads[1]};
    for (int k = 0; k < 2; k++) OK(krylith_matrix_create_vector(a, KRYLITH_TRANSPOSE, &x[k]));

    OK(krylith_lstsq(a, NULL, 2, b, x, &iterations, &residual, &estimate));
    CHECK(is_line(x[0], 1, 1) && is_line(x[1], 3, -2) && iterations > 0 && residual > 0.1 && estimate < 1e-12);
    INVALID(krylith_lstsq(a, "dump = 1", 2, b, x, NULL, NULL, NULL), "did you mean `damp`");
    INVALID(krylith_lstsq(a, NULL, 2, b, loads, NULL, NULL, NULL), "`x`");
    INVALID(krylith_lstsq(a, NULL, 2, job.is_last ? NULL : b, x, NULL, NULL, NULL), "null pointer");
    CHECK(is_line(x[0], 1, 1));
    FAILS(krylith_lstsq(a, "pc = 'jacobi'\nmax_iters = 1", 1, b, x, NULL, NULL, NULL), KRYLITH_NOT_SOLVED, "limit");
    FAILS(krylith_lstsq(a, "rtol = 0\ndamp = 0.1", 1, b, x, NULL, NULL, NULL), KRYLITH_PRECISION_LIMIT, "precision");

    int istop;
    OK(krylith_lsqr(a, b[1], x[0], 0, 1e-10, 1e-10, 1e8, 0, &istop, &iterations, &residual));
    CHECK(is_line(x[0], 3, -2) && istop == 2 && fabs(residual * residual - 2 * N) < 1e-9);
    FAILS(krylith_lsmr(a, b[0], x[0], 0, 1e-10, 1e-10, 0, 1, &istop, NULL, NULL), KRYLITH_NOT_SOLVED, "limit");
    CHECK(istop == 7);
    OK(krylith_lsmr(a, b[0], x[0], 0, 1e-10, 1e-10, 0, 10, NULL, NULL, NULL));
    CHECK(is_line(x[0], 1, 1));
    INVALID(krylith_lsqr(a, b[0], x[0], -1, 0, 0, 0, 0, NULL, NULL, NULL), "damp must be");

    for (int k = 0; k < 2; k++) krylith_vector_destroy(loads[k]), krylith_vector_destroy(x[k]);
    krylith_matrix_destroy(a);
    end_job("least squares");
}
