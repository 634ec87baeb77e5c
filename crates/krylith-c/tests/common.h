// What the tests share: checks, and a tridiagonal matrix.
#include <krylith.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) check(holds, #holds, __LINE__)
#define OK(call) CHECK((call) == KRYLITH_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(krylith_message(), words))
#define INVALID(call, words) FAILS(call, KRYLITH_INVALID_INPUT, words)

static inline void check(int holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "line %d failed: %s\nlast message: %s\n", line, text, krylith_message());
    exit(1);
}

enum { N = 12 };

typedef struct {
    int64_t rows, entries, starts[N + 1], columns[3 * N];
    double values[3 * N];
} Rows;

// The rows from `first` up to `end` of the N by N matrix with these three diagonals.
static inline Rows tridiagonal(int first, int end, double below, double on, double above) {
    Rows a = {.rows = end - first};
    for (int row = first; row < end; row++) {
        for (int column = row > 0 ? row - 1 : 0; column <= row + 1 && column < N; column++) {
            a.columns[a.entries] = column;
            a.values[a.entries++] = column < row ? below : column == row ? on : above;
        }
        a.starts[row - first + 1] = a.entries;
    }
    return a;
}

static inline KrylithStatus try_matrix(const KrylithContext *context, const Rows *a, KrylithMatrix **out) {
    return krylith_matrix_create_csr64(context, KRYLITH_DOUBLE, 0, a->rows, N, a->entries, a->starts, a->columns,
                                       a->values, out);
}

static inline KrylithSolver *solver_for(const KrylithContext *context, const Rows *a, const char *options) {
    KrylithMatrix *matrix;
    KrylithSolver *solver;
    OK(try_matrix(context, a, &matrix));
    OK(krylith_solver_create(matrix, options, &solver));
    krylith_matrix_destroy(matrix);
    return solver;
}

static inline KrylithSolver *factors_for(const KrylithContext *context, const Rows *a) {
    KrylithMatrix *matrix;
    KrylithSolver *factors;
    OK(try_matrix(context, a, &matrix));
    OK(krylith_factors_create(matrix, NULL, &factors));
    krylith_matrix_destroy(matrix);
    return factors;
}

static inline int solves(const Rows *a, const double *b, const double *x) {
    for (int row = 0; row < N; row++) {
        double residual = b[row];
        for (int64_t at = a->starts[row]; at < a->starts[row + 1]; at++) residual -= a->values[at] * x[a->columns[at]];
        if (!(fabs(residual) < 1e-6)) return 0;
    }
    return 1;
}

static inline double number(const KrylithSolver *solver, const char *key) {
    double value;
    OK(krylith_report_number(solver, key, &value));
    return value;
}

static inline const char *text(const KrylithSolver *solver, const char *key) {
    const char *value;
    OK(krylith_report_text(solver, key, &value));
    return value;
}
