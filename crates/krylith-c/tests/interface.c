// Every function, with good and bad input.
#include "common.h"
#include <complex.h>

static KrylithContext *context;
static const double b[2 * N] = {1, 2, 3, 4, 5, 6, -6, -5, -4, -3, -2, -1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7};

static void solves_in_every_form(void) {
    Rows a = tridiagonal(0, N, -1, 4, -2), transposed = tridiagonal(0, N, -2, 4, -1);
    KrylithSolver *solver = solver_for(context, &a, "method = 'gmres'\npc = 'jacobi'");
    double x[2 * N];
    OK(krylith_solve(solver, N, b, x));
    CHECK(solves(&a, b, x) && number(solver, "converged") == 1 && number(solver, "threads") == 2);
    const char *method = text(solver, "method");
    CHECK(strstr(text(solver, "json"), "\"history\":[") && strstr(text(solver, "summary"), "gmres + jacobi"));
    CHECK(!strcmp(method, "gmres") && !strcmp(text(solver, "notes"), "[]"));
    const double *history;
    int64_t count;
    OK(krylith_report_history(solver, &count, &history));
    CHECK(count == number(solver, "iterations") + 1 && history[0] == 1 && history[count - 1] < 1e-8);

    OK(krylith_solve_many(solver, KRYLITH_TRANSPOSE, N, 2, b, NULL, x));
    CHECK(solves(&transposed, b, x) && solves(&transposed, b + N, x + N));
    OK(krylith_solve_many(solver, KRYLITH_TRANSPOSE, N, 2, b, x, x));
    OK(krylith_report_history(solver, &count, &history));
    CHECK(history[0] < 1e-8 && number(solver, "error_estimate") < 1e-6);
    OK(krylith_solver_set_tolerances(solver, 0.1, 0));
    OK(krylith_solve(solver, N, b, x));
    CHECK(!solves(&a, b, x) && number(solver, "relative_residual") <= 0.1);
    krylith_solver_destroy(solver);
}

// A 2 by 2 system in unsorted CSR from 1, with the solution (1, 2) for the adjoint.
#define SOLVES_IN(type, scalar, corner)                                                                 \
    do {                                                                                                \
        int32_t starts[] = {1, 3, 4}, columns[] = {2, 1, 2};                                            \
        type values[] = {corner, 2, 4}, rhs[] = {2, conj(corner) + 8}, x[2];                            \
        KrylithMatrix *matrix;                                                                          \
        KrylithSolver *solver;                                                                          \
        OK(krylith_matrix_create_csr32(context, scalar, 1, 2, 2, 3, starts, columns, values, &matrix)); \
        OK(krylith_solver_create(matrix, NULL, &solver));                                               \
        OK(krylith_solve_many(solver, KRYLITH_ADJOINT, 2, 1, rhs, NULL, x));                            \
        CHECK(cabs(x[0] - CMPLX(1, 0)) + cabs(x[1] - CMPLX(2, 0)) < 1e-3);                              \
        krylith_solver_destroy(solver);                                                                 \
        krylith_matrix_destroy(matrix);                                                                 \
    } while (0)

static void takes_all_four_scalars(void) {
    SOLVES_IN(float, KRYLITH_FLOAT, 3);
    SOLVES_IN(double, KRYLITH_DOUBLE, 3);
    SOLVES_IN(float complex, KRYLITH_COMPLEX_FLOAT, 3 * I);
    SOLVES_IN(double complex, KRYLITH_COMPLEX_DOUBLE, 3 * I);
}

static void recovers_with_new_values(void) {
    Rows a = tridiagonal(0, N, -1, 0, -1);
    KrylithMatrix *matrix;
    KrylithSolver *solver;
    double x[N];
    OK(try_matrix(context, &a, &matrix));
    OK(krylith_solver_create(matrix, "method = 'cg'\npc = 'jacobi'", &solver));
    FAILS(krylith_solver_set_up(solver), KRYLITH_NOT_SOLVED, "row 1");
    CHECK(!strcmp(text(solver, "reason"), "zero_pivot"));
    for (int step = 0; step < 4; step++) {
        a = tridiagonal(0, N, -1, 3 + step, -1);
        OK(krylith_matrix_set_values(matrix, a.entries, a.values));
        OK(krylith_solver_update(solver, matrix, NULL, step % 3));
        OK(krylith_solve(solver, N, b, x));
        CHECK(solves(&a, b, x));
    }
    INVALID(krylith_matrix_set_values(matrix, a.entries - 1, a.values), "the pattern has 34");
    INVALID(krylith_solver_update(solver, matrix, NULL, 7), "`reuse` is 7");
    INVALID(krylith_solver_update(solver, NULL, NULL, KRYLITH_KEEP), "`matrix` is a null");
    krylith_solver_destroy(solver);
    krylith_matrix_destroy(matrix);
}

static void uses_the_further_inputs(void) {
    Rows a = tridiagonal(0, N, -1, 2, -1), floating = a, hollow = tridiagonal(0, N, -1, 0, -1);
    double x[N], ones[N], sum = 0;
    for (int row = 0; row < N; row++) ones[row] = 1;
    floating.values[0] = floating.values[a.entries - 1] = 1;
    KrylithSolver *solver = solver_for(context, &floating, "method = 'cg'\npc = 'jacobi'");
    OK(krylith_solver_set_null_space(solver, N, 1, ones));
    OK(krylith_solve_many(solver, KRYLITH_PLAIN, N, 1, b, ones, x));
    for (int row = 0; row < N; row++) sum += x[row];
    CHECK(solves(&floating, b, x) && fabs(sum) < 1e-9);
    KrylithMatrix *matrix;
    OK(try_matrix(context, &hollow, &matrix));
    OK(krylith_solver_set_pc_matrix(solver, matrix));
    FAILS(krylith_solve(solver, N, b, x), KRYLITH_NOT_SOLVED, "row 1");
    OK(krylith_matrix_set_values(matrix, a.entries, a.values));
    OK(krylith_solver_update(solver, NULL, matrix, KRYLITH_REFRESH));
    OK(krylith_solve(solver, N, b, x));
    krylith_matrix_destroy(matrix);
    krylith_solver_destroy(solver);

    solver = solver_for(context, &a, "method = 'cg'\npc = 'pbjacobi'");
    OK(krylith_solver_set_block_sizes(solver, 1, (int32_t[]){N}));
    OK(krylith_solve(solver, N, b, x));
    CHECK(number(solver, "iterations") == 1);
    INVALID(krylith_solver_set_block_sizes(solver, 1, (int32_t[]){-1}), "negative");
    krylith_solver_destroy(solver);

    solver = solver_for(context, &a, "pc = 'amg'");
    OK(krylith_solver_set_coordinates(solver, 5, 1, b));
    INVALID(krylith_solver_set_up(solver), "the coordinates have 5 rows");
    OK(krylith_solver_set_coordinates(solver, N, 1, b));
    OK(krylith_solver_set_near_null(solver, N, 1, ones));
    INVALID(krylith_solver_set_near_null(solver, N - 1, 1, ones), "has 11 rows");
    OK(krylith_solve(solver, N, b, x));
    CHECK(solves(&a, b, x));
    krylith_solver_destroy(solver);

    solver = solver_for(context, &a, "pc = 'schur'");
    OK(krylith_solver_set_fields(solver, N, (int32_t[N]){[3] = 1, [8] = 1}));
    OK(krylith_solve(solver, N, b, x));
    CHECK(solves(&a, b, x) && !strcmp(text(solver, "preconditioner"), "schur"));
    krylith_solver_destroy(solver);
}

static void tells_the_outcomes_apart(void) {
    Rows a = tridiagonal(0, N, -1.1, 2.3, -1.1);
    double x[N];
    KrylithSolver *solver = solver_for(context, &a, "method = 'cg'\npc = 'none'\nmax_iters = 2");
    FAILS(krylith_solve(solver, N, b, x), KRYLITH_NOT_SOLVED, "limit");
    CHECK(number(solver, "iterations") == 2 && x[0] != 0 && !strcmp(text(solver, "reason"), "iteration_limit"));
    krylith_solver_destroy(solver);
    solver = solver_for(context, &a, "method = 'cg'\npc = 'none'\nrtol = 1e-30");
    FAILS(krylith_solve(solver, N, b, x), KRYLITH_PRECISION_LIMIT, "precision");
    CHECK(solves(&a, b, x) && number(solver, "converged") == 0);
    krylith_solver_destroy(solver);
}

static void refuses_bad_matrices(void) {
    Rows a = tridiagonal(0, N, -1, 4, -1);
    KrylithMatrix *matrix = (KrylithMatrix *)&a;
#define CREATE(scalar, base, rows, global_rows, entries, starts, values) \
    krylith_matrix_create_csr64(context, scalar, base, rows, global_rows, entries, starts, a.columns, values, &matrix)
    INVALID(try_matrix(NULL, &a, &matrix), "`context` is a null");
    CHECK(matrix == NULL);
    INVALID(try_matrix(context, &a, NULL), "`out` is a null");
    INVALID(CREATE(0, 0, N, N, a.entries, a.starts, a.values), "`scalar` is 0");
    INVALID(CREATE(KRYLITH_DOUBLE, 1, N, N, a.entries, a.starts, a.values), "`base` is 1");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, -1, N, a.entries, a.starts, a.values), "`rows` is -1");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, INT64_MAX, N, a.entries, a.starts, a.values), "`starts` cannot have");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N + 1, a.entries, a.starts, a.values), "`global_rows` is 13");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N, -5, a.starts, a.values), "`columns` cannot have");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N, a.entries - 1, a.starts, a.values), "33 entries");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N, a.entries, NULL, a.values), "`starts` is a null");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N, a.entries, a.starts, NULL), "`values` is a null");
    INVALID(CREATE(KRYLITH_DOUBLE, 0, N, N, a.entries, a.starts, (char *)a.values + 1), "not aligned");
    a.values[3] = NAN;
    INVALID(try_matrix(context, &a, &matrix), "row 2, column 2");
    a.columns[3] = N;
    INVALID(try_matrix(context, &a, &matrix), "row 2");
}

static void leaves_x_alone_when_it_refuses(void) {
    Rows a = tridiagonal(0, N, -1, 4, -1);
    KrylithSolver *solver = solver_for(context, &a, "");
    double x[2 * N], bad[2 * N];
    memcpy(x, b, sizeof b);
    memcpy(bad, b, sizeof b);
    bad[N + 2] = NAN;
    INVALID(krylith_solve(solver, N, bad + N, x), "row 3");
    INVALID(krylith_solve_many(solver, KRYLITH_PLAIN, N, 2, bad, x, x), "right-hand side 2");
    INVALID(krylith_solve_many(solver, KRYLITH_PLAIN, N, 1, b, bad + N, x), "initial guess");
    OK(krylith_solver_set_coordinates(solver, 5, 1, b));
    INVALID(krylith_solve(solver, N, b, x), "the coordinates have 5 rows");
    CHECK(!memcmp(x, b, sizeof b));
    krylith_solver_destroy(solver);
}

static void refuses_bad_calls(void) {
    Rows a = tridiagonal(0, N, -1, 4, -1);
    KrylithContext *other;
    KrylithMatrix *matrix;
    KrylithSolver *solver;
    double x[N + 1] = {0}, value;
    INVALID(krylith_context_create("gpu", 0, &other), "unknown device");
    INVALID(krylith_context_create(NULL, -1, &other), "`threads` is -1");
    INVALID(krylith_context_create_mpi(NULL, NULL, 0, &other), "`comm` is a null");
    FAILS(krylith_context_create_mpi_fortran(0, NULL, 0, &other), KRYLITH_COMMUNICATION_ERROR, "not initialised");
    OK(krylith_matrix_create_csr32(context, KRYLITH_FLOAT, 0, 1, 1, 1, (int32_t[]){0, 1}, (int32_t[]){0}, &(float){1},
                                   &matrix));
    INVALID(krylith_solver_create(NULL, NULL, &solver), "`matrix` is a null");
    INVALID(krylith_solver_create(matrix, "\nrtoll = 1", &solver), "line 2: unknown option `rtoll`; did you mean");
    INVALID(krylith_solver_create(matrix, "\xff", &solver), "UTF-8");
    solver = solver_for(context, &a, "");
    INVALID(krylith_solver_update(solver, matrix, NULL, KRYLITH_KEEP), "another scalar type");
    INVALID(krylith_report_number(solver, "iterations", &value), "no report");
    INVALID(krylith_solve(NULL, N, b, x), "`solver` is a null");
    INVALID(krylith_solve(solver, N, NULL, x), "`b` is a null");
    INVALID(krylith_solve(solver, N, b, NULL), "`x` is a null");
    INVALID(krylith_solve(solver, N + 1, b, x), "13 rows, but the matrix has 12");
    INVALID(krylith_solve(solver, N, x + 1, x), "overlap");
    INVALID(krylith_solve_many(solver, 3, N, 1, b, NULL, x), "`op` is 3");
    INVALID(krylith_solve_many(solver, KRYLITH_PLAIN, N, -1, b, NULL, x), "cannot have");
    INVALID(krylith_solver_set_tolerances(solver, -1, 0), "rtol");
    OK(krylith_solve(solver, N, b, x));
    INVALID(krylith_report_number(solver, "its", &value), "iterations");
    INVALID(krylith_report_number(solver, "method", &value), "not a number");
    INVALID(krylith_report_number(solver, NULL, &value), "`key` is a null");
    INVALID(krylith_report_text(solver, "method", NULL), "`out` is a null");
    krylith_solver_destroy(solver);
    krylith_matrix_destroy(matrix);
    krylith_solver_destroy(NULL);
    krylith_matrix_destroy(NULL);
    krylith_context_destroy(NULL);
}

int main(void) {
    OK(krylith_context_create(NULL, 2, &context));
    solves_in_every_form();
    takes_all_four_scalars();
    recovers_with_new_values();
    uses_the_further_inputs();
    tells_the_outcomes_apart();
    refuses_bad_matrices();
    leaves_x_alone_when_it_refuses();
    refuses_bad_calls();
    krylith_context_destroy(context);
    printf("interface %s ... ok\n", krylith_version());
}
