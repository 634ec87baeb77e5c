// The factors as an object, against the recurrences of a tridiagonal matrix.
#include "common.h"
#include <complex.h>

enum { COLUMNS = 19 };

static KrylithContext *context;

static int near(double found, double expected) { return fabs(found - expected) <= 1e-10 * (1 + fabs(expected)); }

// The determinant of the first `rows` rows and columns, where `product` is that of the two outer diagonals.
static double leading_minor(int rows, double on, double product) {
    if (rows <= 0) return rows + 1;
    return on * leading_minor(rows - 1, on, product) - product * leading_minor(rows - 2, on, product);
}

static void copy_dense(KrylithSolver *factors, KrylithFactor factor, int base, double dense[N][N]) {
    int64_t entries, starts[N + 1];
    OK(krylith_factors_entries(factors, factor, &entries));
    int64_t *columns = malloc(entries * sizeof *columns);
    double *values = malloc(entries * sizeof *values);
    OK(krylith_factors_copy_csr64(factors, factor, base, N, entries, starts, columns, values));
    CHECK(starts[0] == base && starts[N] == entries + base);
    memset(dense, 0, N * sizeof *dense);
    for (int row = 0; row < N; row++) {
        for (int64_t at = starts[row] - base; at < starts[row + 1] - base; at++) {
            dense[row][columns[at] - base] = values[at];
        }
    }
    free(columns);
    free(values);
}

static void check_numbers(KrylithSolver *factors, double on, double product) {
    double sign, logarithm, diagonal[N], determinant = leading_minor(N, on, product);
    OK(krylith_factors_slogdet(factors, &sign, &logarithm));
    CHECK(near(sign * exp(logarithm), determinant));
    OK(krylith_factors_inverse_diagonal(factors, N, diagonal));
    for (int row = 0; row < N; row++) {
        double cofactor = leading_minor(row, on, product) * leading_minor(N - 1 - row, on, product);
        CHECK(near(diagonal[row], cofactor / determinant));
    }
}

static void check_product(KrylithSolver *factors, int base, double below, double on, double above) {
    double l[N][N], d[N][N], u[N][N], row_scales[N], column_scales[N];
    int64_t rows[N], columns[N];
    copy_dense(factors, KRYLITH_LOWER, base, l);
    copy_dense(factors, KRYLITH_DIAGONAL, base, d);
    copy_dense(factors, KRYLITH_UPPER, base, u);
    OK(krylith_factors_orders(factors, base, N, rows, columns));
    OK(krylith_factors_scales(factors, N, row_scales, column_scales));
    for (int at = 0; at < N * N; at++) {
        int i = at / N, j = at % N, row = rows[i] - base, column = columns[j] - base;
        double sum = 0, entry = column == row - 1 ? below : column == row ? on : column == row + 1 ? above : 0;
        for (int k = 0; k < N * N; k++) sum += l[i][k / N] * d[k / N][k % N] * u[k % N][j];
        CHECK(near(sum, row_scales[row] * entry * column_scales[column]));
    }
}

static void check_triangle(KrylithSolver *factors, KrylithFactor factor, KrylithOp op) {
    double triangle[N][N], b[COLUMNS * N], x[COLUMNS * N];
    copy_dense(factors, factor, 0, triangle);
    for (int at = 0; at < COLUMNS * N; at++) b[at] = sin(at);
    OK(krylith_factors_solve_triangle(factors, factor, op, N, COLUMNS, b, x));
    for (int at = 0; at < COLUMNS * N; at++) {
        int row = at % N;
        double sum = 0;
        for (int k = 0; k < N; k++) {
            sum += (op == KRYLITH_PLAIN ? triangle[row][k] : triangle[k][row]) * x[at - row + k];
        }
        CHECK(near(sum, b[at]));
    }
    OK(krylith_factors_solve_triangle(factors, factor, op, N, COLUMNS, b, b));
    CHECK(!memcmp(b, x, sizeof b));
}

static void describes_a_sequence_of_matrices(void) {
    double diagonals[][3] = {{-1, 2.5, -1}, {-1, 0.3, -1}, {3, 0.5, -2}}, b[2 * N], x[2 * N];
    Rows first = tridiagonal(0, N, 1, 4, 1);
    KrylithSolver *factors = factors_for(context, &first);
    for (int at = 0; at < 2 * N; at++) b[at] = cos(at);
    for (int k = 0; k < 3; k++) {
        double below = diagonals[k][0], on = diagonals[k][1], above = diagonals[k][2];
        Rows a = tridiagonal(0, N, below, on, above), transposed = tridiagonal(0, N, above, on, below);
        KrylithMatrix *matrix;
        OK(try_matrix(context, &a, &matrix));
        OK(krylith_solver_update(factors, matrix, NULL, KRYLITH_REFRESH));
        krylith_matrix_destroy(matrix);
        OK(krylith_solve(factors, N, b, x));
        CHECK(solves(&a, b, x) && !strcmp(text(factors, "method"), "direct"));
        OK(krylith_solve_many(factors, KRYLITH_TRANSPOSE, N, 2, b, NULL, x));
        CHECK(solves(&transposed, b, x) && solves(&transposed, b + N, x + N));
        check_numbers(factors, on, below * above);
        check_product(factors, k % 2, below, on, above);
        for (KrylithOp op = KRYLITH_PLAIN; op <= KRYLITH_ADJOINT; op++) {
            check_triangle(factors, KRYLITH_LOWER, op);
            check_triangle(factors, KRYLITH_UPPER, op);
        }
    }
    krylith_solver_destroy(factors);
}

static void counts_eigenvalues_and_tells_singular_matrices(void) {
    int64_t positive, negative, zero, expected = 0;
    double condition, sign, logarithm, diagonal[N];
    Rows a = tridiagonal(0, N, -1, 0.3, -1);
    KrylithSolver *factors = factors_for(context, &a);
    for (int k = 1; k <= N; k++) expected += 0.3 < 2 * cos(k * acos(-1) / (N + 1));
    OK(krylith_factors_inertia(factors, &positive, &negative, &zero));
    CHECK(positive == N - expected && negative == expected && zero == 0);
    krylith_solver_destroy(factors);

    // The columns of the inverse of the second difference sum to at most N (N + 2) / 8.
    a = tridiagonal(0, N, -1, 2, -1);
    factors = factors_for(context, &a);
    OK(krylith_factors_condition(factors, &condition));
    CHECK(near(condition, 4 * N * (N + 2) / 8));
    krylith_solver_destroy(factors);

    a.values[0] = a.values[a.entries - 1] = 1;
    factors = factors_for(context, &a);
    OK(krylith_factors_slogdet(factors, &sign, &logarithm));
    CHECK(sign == 0 && logarithm == -INFINITY);
    FAILS(krylith_factors_inverse_diagonal(factors, N, diagonal), KRYLITH_NOT_SOLVED, "singular");
    krylith_solver_destroy(factors);
}

static void takes_complex_values(void) {
    int32_t starts[] = {0, 2, 3}, columns[] = {0, 1, 1};
    float complex values[] = {2 * I, 1, 4}, b[] = {2, 4 + I}, sign, x[2];
    double logarithm;
    KrylithMatrix *matrix;
    KrylithSolver *factors;
    OK(krylith_matrix_create_csr32(context, KRYLITH_COMPLEX_FLOAT, 0, 2, 2, 3, starts, columns, values, &matrix));
    OK(krylith_factors_create(matrix, NULL, &factors));
    OK(krylith_factors_slogdet(factors, &sign, &logarithm));
    CHECK(cabsf(sign - I) < 1e-6 && near(logarithm, log(8)));
    OK(krylith_solve_many(factors, KRYLITH_ADJOINT, 2, 1, b, NULL, x));
    CHECK(cabsf(x[0] - I) < 1e-6 && cabsf(x[1] - 1) < 1e-6);
    krylith_solver_destroy(factors);
    krylith_matrix_destroy(matrix);
}

static void refuses_bad_calls(void) {
    int64_t count, starts[N + 1], lines[N];
    double value, x[N] = {0};
    Rows a = tridiagonal(0, N, -1, 3, -2);
    KrylithMatrix *matrix;
    KrylithSolver *factors, *solver = solver_for(context, &a, "method = 'direct'\nfactor_precision = 'single'");
    OK(try_matrix(context, &a, &matrix));
    INVALID(krylith_factors_create(NULL, NULL, &factors), "`matrix` is a null");
    INVALID(krylith_factors_create(matrix, "factor_precision = 'half'", &factors), "half");
    FAILS(krylith_factors_create(matrix, "memory_budget_mb = 0", &factors), KRYLITH_OUT_OF_MEMORY, "memory_budget_mb");
    CHECK(!factors);
    OK(krylith_factors_create(matrix, "", &factors));
    INVALID(krylith_factors_condition(NULL, &value), "null");
    INVALID(krylith_factors_condition(solver, &value), "krylith_factors_create");
    INVALID(krylith_factors_condition(factors, NULL), "`out` is a null");
    INVALID(krylith_factors_slogdet(factors, NULL, &value), "`sign` is a null");
    INVALID(krylith_factors_inertia(factors, &count, &count, &count), "Hermitian");
    INVALID(krylith_factors_inverse_diagonal(factors, N - 1, x), "11 rows, but the matrix has 12");
    INVALID(krylith_factors_entries(factors, 3, &count), "`factor` is 3");
    INVALID(krylith_factors_copy_csr64(factors, KRYLITH_LOWER, 0, N, N, starts, lines, x), "`entries` is 12");
    INVALID(krylith_factors_copy_csr64(factors, KRYLITH_DIAGONAL, 0, 5, N, starts, lines, x), "`rows` is 5");
    INVALID(krylith_factors_copy_csr64(factors, KRYLITH_DIAGONAL, 0, N, -1, starts, lines, x), "cannot have");
    INVALID(krylith_factors_orders(factors, 2, N, lines, starts), "`base` is 2");
    INVALID(krylith_factors_scales(factors, N, x, NULL), "`column_scales` is a null");
    INVALID(krylith_factors_solve_triangle(factors, KRYLITH_DIAGONAL, KRYLITH_PLAIN, N, 1, x, x), "`factor` is 1");
    INVALID(krylith_factors_solve_triangle(factors, KRYLITH_LOWER, 3, N, 1, x, x), "`op` is 3");
    INVALID(krylith_solver_update(factors, matrix, NULL, KRYLITH_KEEP), "KRYLITH_REFRESH");
    INVALID(krylith_solver_set_pc_matrix(factors, matrix), "`pc_matrix`");
    for (int row = 0; row < N; row++) CHECK(x[row] == 0);
    check_numbers(factors, 3, 2);
    krylith_solver_destroy(factors);
    krylith_solver_destroy(solver);
    krylith_matrix_destroy(matrix);
}

int main(void) {
    OK(krylith_context_create(NULL, 2, &context));
    describes_a_sequence_of_matrices();
    counts_eigenvalues_and_tells_singular_matrices();
    takes_complex_values();
    refuses_bad_calls();
    krylith_context_destroy(context);
    puts("factors ... ok");
}
