// Operators, preconditioners and monitors of the caller's own, callbacks that misbehave, and options from the
// environment.
#include "job.h"
#include <complex.h>

typedef struct {
    KrylithMatrix *matrix;
    KrylithSolver *solver;
    KrylithVector *solution;
    const KrylithVector *argument;
    KrylithField *field;
    int calls, fails_at;
    double error;
} Own;

static int apply(void *data, const KrylithVector *x, KrylithVector *y) {
    Own *own = data;
    OK(krylith_matrix_apply(own->matrix, KRYLITH_PLAIN, x, y));
    return ++own->calls == own->fails_at && job.is_last ? 42 : 0;
}

static int adjoint(void *data, const KrylithVector *x, KrylithVector *y) {
    return krylith_matrix_apply(((Own *)data)->matrix, KRYLITH_ADJOINT, x, y);
}

static int inner_solve(void *data, const KrylithVector *x, KrylithVector *y) {
    Own *own = data;
    own->calls++;
    return krylith_vector_fill(y, D(0)) || krylith_solve_vector(own->solver, KRYLITH_PLAIN, x, y);
}

static KrylithSolver *matrix_free(Own *own, KrylithApply function, KrylithApply transposed, const char *options) {
    KrylithSolver *solver;
    OK(krylith_solver_create_matrix_free(job.context, KRYLITH_DOUBLE, job.rows, function, transposed, own, options,
                                         &solver));
    return solver;
}

// Solves from zero for the right-hand side that has `counting` as its solution.
static KrylithStatus solve(KrylithSolver *solver, KrylithOp op, double below, double on, double above) {
    double image[N];
    multiply(below, on, above, counting, image);
    KrylithVector *b = vector_of(image), *x = vector_of(zeros);
    KrylithStatus status = krylith_solve_vector(solver, op, b, x);
    CHECK(status != KRYLITH_OK || holds(x, counting));
    krylith_vector_destroy(b);
    krylith_vector_destroy(x);
    return status;
}

static void operators(void) {
    Own own = {.matrix = matrix_of(-1, 4, -2)};
    KrylithSolver *solver = matrix_free(&own, apply, adjoint, NULL), *plain = matrix_free(&own, apply, NULL, NULL);
    OK(solve(solver, KRYLITH_TRANSPOSE, -2, 4, -1));
    FAILS(solve(plain, KRYLITH_TRANSPOSE, -2, 4, -1), KRYLITH_UNSUPPORTED, "no `adjoint`");
    own.fails_at = own.calls + 3;
    INVALID(solve(solver, KRYLITH_PLAIN, -1, 4, -2), "the operator's callback returned 42");
    for (int on = 4; on < 8; on++) {
        krylith_matrix_destroy(own.matrix);
        own.matrix = matrix_of(-1, on, -2);
        OK(krylith_solver_update(solver, NULL, on == 7 ? own.matrix : NULL, KRYLITH_REBUILD));
        OK(solve(solver, KRYLITH_PLAIN, -1, on, -2));
        // Nothing is left of the earlier operator.
        KrylithSolver *fresh = matrix_free(&own, apply, NULL, NULL);
        OK(solve(fresh, KRYLITH_PLAIN, -1, on, -2));
        CHECK(on == 7 || number(solver, "error_estimate") == number(fresh, "error_estimate"));
        krylith_solver_destroy(fresh);
        OK(solve(solver, KRYLITH_PLAIN, -1, on, -2));
        CHECK((on == 7) == (strcmp(text(solver, "preconditioner"), "none") != 0));
    }
    INVALID(krylith_solver_update(solver, own.matrix, NULL, KRYLITH_KEEP), "takes no `matrix`");
    krylith_solver_destroy(solver);

    // Another solver as the preconditioner.
    Own inner = {0};
    OK(krylith_solver_create(own.matrix, "method = 'direct'", &inner.solver));
    INVALID(krylith_solver_set_preconditioner(plain, job.is_last ? NULL : inner_solve, NULL, &inner),
            "`apply` is a null");
    OK(krylith_solver_set_preconditioner(plain, inner_solve, NULL, &inner));
    OK(solve(plain, KRYLITH_PLAIN, -1, 7, -2));
    CHECK(inner.calls > 0 && number(plain, "iterations") == 1);
    krylith_solver_destroy(inner.solver);
    INVALID(solve(plain, KRYLITH_PLAIN, -1, 7, -2), "the preconditioner's callback returned 1");
    krylith_solver_destroy(plain);
    krylith_matrix_destroy(own.matrix);
}

static int times_unit(void *data, const KrylithVector *x, KrylithVector *y) {
    return krylith_vector_axpby(y, data, x, &(double complex){0});
}

static int times_conjugate(void *data, const KrylithVector *x, KrylithVector *y) {
    return times_unit(&(double complex){conj(*(double complex *)data)}, x, y);
}

static void complex_transpose(void) {
    double complex unit = I, b[N], x[N];
    KrylithSolver *solver;
    for (int row = 0; row < N; row++) b[row] = 1 + 2 * I;
    OK(krylith_solver_create_matrix_free(job.context, KRYLITH_COMPLEX_DOUBLE, job.rows, times_unit, times_conjugate,
                                         &unit, NULL, &solver));
    for (KrylithOp op = KRYLITH_PLAIN; op <= KRYLITH_ADJOINT; op++) {
        OK(krylith_solve_many(solver, op, job.rows, 1, b, NULL, x));
        CHECK(!job.rows || cabs(x[0] - b[0] / (op == KRYLITH_ADJOINT ? -I : I)) < 1e-9);
    }
    krylith_solver_destroy(solver);
}

static int monitor(void *data, int64_t iteration, double relative_residual, const KrylithVector *x) {
    Own *own = data;
    own->calls++;
    CHECK(iteration > 0 && relative_residual < 1);
    own->error = x ? !holds(x, counting) : NAN;
    return iteration == own->fails_at && job.is_last;
}

static void monitors(void) {
    Own own = {.matrix = matrix_of(-1, 4, -1)};
    KrylithSolver *solver;
    double b[N], x[N];
    multiply(-1, 4, -1, counting, b);
    OK(krylith_solver_create(own.matrix, "method = 'cg'\npc = 'none'", &solver));
    OK(krylith_solver_set_monitor(solver, KRYLITH_WITH_ITERATE, monitor, &own));
    OK(krylith_solve(solver, job.rows, b + job.first, x));
    CHECK(own.calls == number(solver, "iterations") && own.error == 0);
    EACH_ROW(row) CHECK(fabs(x[row - job.first] - counting[row]) < 1e-6);

    own.fails_at = 2;
    OK(krylith_solver_set_monitor(solver, 0, monitor, &own));
    CHECK(solve(solver, KRYLITH_PLAIN, -1, 4, -1) == KRYLITH_NOT_SOLVED && isnan(own.error));
    CHECK(!strcmp(text(solver, "reason"), "stopped") && number(solver, "iterations") == 2);
    if (job.ranks > 1) INVALID(krylith_solver_set_monitor(solver, 0, job.is_last ? NULL : monitor, &own), "disagree");
    OK(krylith_solver_set_monitor(solver, 0, NULL, NULL));
    OK(solve(solver, KRYLITH_PLAIN, -1, 4, -1));
    krylith_solver_destroy(solver);
    krylith_matrix_destroy(own.matrix);
}

static int misbehave(void *data, const KrylithVector *x, KrylithVector *y) {
    Own *own = data;
    double value;
    if (own->calls == 1) {
        // One rank alone may call back in.
        if (job.is_last) INVALID(krylith_solve_vector(own->solver, KRYLITH_PLAIN, x, y), "its own callback");
        INVALID(krylith_report_number(own->solver, "iterations", &value), "its own callback");
        INVALID(krylith_vector_fill(own->solution, D(0)), "is in use");
        INVALID(krylith_vector_fill((KrylithVector *)x, D(0)), "a callback's input");
        INVALID(krylith_vector_borrow_host(y, job.rows, &value), "keeps its memory");
        OK(krylith_field_create_from_vector(y, NULL, &own->field));
        own->argument = y;
        krylith_solver_destroy(own->solver);
    }
    return apply(data, x, y);
}

static void calling_back_in(void) {
    double b[N], found;
    multiply(-1, 4, -1, counting, b);
    Own own = {.matrix = matrix_of(-1, 4, -1), .solution = vector_of(zeros)};
    KrylithVector *load = vector_of(b);
    own.solver = matrix_free(&own, misbehave, NULL, NULL);
    OK(krylith_solve_vector(own.solver, KRYLITH_PLAIN, load, own.solution));
    CHECK(own.field && holds(own.solution, counting));
    INVALID(krylith_solver_set_up(own.solver), "has been destroyed");
    INVALID(krylith_vector_norm(own.argument, KRYLITH_NORM2, &found), "has been destroyed");
    INVALID(krylith_reduce_fields(job.context, KRYLITH_DOUBLE, 1, (int[]){KRYLITH_SUM}, &own.field, 0, 1, &found),
            "a callback that has returned");
    krylith_field_destroy(own.field);
    krylith_vector_destroy(load);
    krylith_vector_destroy(own.solution);
    krylith_matrix_destroy(own.matrix);
}

// A solve leaves the ghosts of borrowed memory alone, and b may be x.
static void ghosted_solution(void) {
    KrylithMatrix *a = matrix_of(-1, 4, -1);
    const char *options[] = {"", "pc = 'amg'", "method = 'gmres'\npc = 'ilu0'", "method = 'direct'"};
    double b[N], memory[N + 1];
    KrylithVector *x;
    multiply(-1, 4, -1, counting, b);
    OK(krylith_vector_create_ghosted(job.context, KRYLITH_DOUBLE, 0, job.rows, 1, (int64_t[]){0}, &x));
    OK(krylith_vector_borrow_host(x, job.rows + 1, memory));
    for (int k = 0; k < 4; k++) {
        KrylithSolver *solver;
        memcpy(memory, b + job.first, job.rows * sizeof(double));
        memory[job.rows] = NAN;
        OK(krylith_solver_create(a, options[k], &solver));
        OK(krylith_solve_vector(solver, KRYLITH_PLAIN, x, x));
        CHECK(holds(x, counting) && isnan(memory[job.rows]));
        krylith_solver_destroy(solver);
    }
    krylith_vector_destroy(x);
    krylith_matrix_destroy(a);
}

static void environment(void) {
    KrylithMatrix *a = matrix_of(-1, 4, -1);
    KrylithSolver *solver;
    setenv("KRYLITH_OPTIONS", "method = 'bicgstab', pc = 'ilu0', rtol = 0.1, restart = 7, max_iters = 99", 1);
    setenv("PRESSURE_OPTIONS", "pc.kind = 'chebyshev'\nrestart = 9", 1);
    OK(krylith_factors_create(a, NULL, &solver));
    krylith_solver_destroy(solver);

    // What the program names stays, even where that is the default.
    OK(krylith_solver_create(a, "method = 'cg'\nrtol = 1e-10\nrestart = 30", &solver));
    OK(krylith_solver_set_from_environment(solver, "NO_SUCH_OPTIONS"));
    OK(solve(solver, KRYLITH_PLAIN, -1, 4, -1));
    CHECK(!strcmp(text(solver, "method"), "cg") && !strcmp(text(solver, "preconditioner"), "ilu0"));
    CHECK(strstr(text(solver, "options"), "max_iters = 99") && !strstr(text(solver, "options"), "restart = 7"));
    OK(krylith_solver_set_from_environment(solver, "PRESSURE_OPTIONS"));
    OK(solve(solver, KRYLITH_PLAIN, -1, 4, -1));
    CHECK(!strcmp(text(solver, "preconditioner"), "chebyshev") && strstr(text(solver, "options"), "restart = 9"));
    INVALID(krylith_solver_set_from_environment(solver, NULL), "`name` is a null");
    krylith_solver_destroy(solver);

    // Nor is its own preconditioner replaced.
    Own own = {.matrix = a};
    setenv("KRYLITH_OPTIONS", "pc = 'ilu0'", 1);
    OK(krylith_solver_create(a, NULL, &solver));
    OK(krylith_solver_set_preconditioner(solver, apply, NULL, &own));
    INVALID(solve(solver, KRYLITH_PLAIN, -1, 4, -1), "`ilu0` was named");
    krylith_solver_destroy(solver);

    if (job.is_last) unsetenv("KRYLITH_OPTIONS");
    if (job.ranks > 1) INVALID(krylith_solver_create(a, NULL, &solver), "disagree on `KRYLITH_OPTIONS`");
    setenv("KRYLITH_OPTIONS", "rtoll = 1e-3", 1);
    INVALID(krylith_solver_create(a, NULL, &solver), "KRYLITH_OPTIONS: unknown option `rtoll`");
    setenv("KRYLITH_OPTIONS", "pc = amg", 1);
    INVALID(krylith_solver_create(a, NULL, &solver), "KRYLITH_OPTIONS: line 1");
    unsetenv("KRYLITH_OPTIONS");
    krylith_matrix_destroy(a);

    KrylithContext *context;
    setenv("KRYLITH_DEVICE", "abacus", 1);
    INVALID(krylith_context_create(NULL, 1, &context), "KRYLITH_DEVICE");
    OK(krylith_context_create("cpu", 1, &context));
    krylith_context_destroy(context);
}

int main(void) {
    begin_job(NULL);
    operators();
    complex_transpose();
    monitors();
    calling_back_in();
    ghosted_solution();
    environment();
    end_job("callbacks");
}
