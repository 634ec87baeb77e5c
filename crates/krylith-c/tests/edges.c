// A gradient serves `ams`, and a bad one is refused.
#include "cavity.h"

int main(void) {
    static Cavity cavity;
    fill(&cavity);
    const int64_t *starts = cavity.starts, *ends = cavity.ends;
    const double *signs = cavity.signs, *points = cavity.points[0];
    KrylithContext *context;
    OK(krylith_context_create(NULL, 1, &context));
    KrylithSolver *solver = ams_for(context, &cavity, 0, EDGES);

    INVALID(krylith_solver_set_up(solver), "`ams` needs the gradient");
    INVALID(try_gradient(NULL, &cavity, 0, EDGES), "`solver` is a null");
    INVALID(try_gradient(solver, &cavity, 1, EDGES), "the gradient has 299 rows, but the matrix has 300");
    INVALID(krylith_solver_set_gradient(solver, 1, EDGES, VERTICES, 2 * EDGES, starts, ends, signs), "`base` is 1");
    INVALID(krylith_solver_set_gradient(solver, 0, EDGES, -1, 2 * EDGES, starts, ends, signs), "`vertices` is -1");
    INVALID(krylith_solver_set_gradient(solver, 0, EDGES, 2, 2 * EDGES, starts, ends, signs), "row 2");
    INVALID(krylith_solver_set_gradient(solver, 0, EDGES, VERTICES, 2 * EDGES, starts, ends, NULL), "`values` is a");

    OK(try_gradient(solver, &cavity, 0, EDGES));
    INVALID(krylith_solver_set_up(solver), "needs the coordinates");
    OK(krylith_solver_set_coordinates(solver, VERTICES, 0, points));
    INVALID(krylith_solver_set_up(solver), "1 to 3 columns");
    OK(krylith_solver_set_coordinates(solver, VERTICES - 1, 3, points));
    INVALID(krylith_solver_set_up(solver), "125 columns, but the coordinates have 124");
    OK(krylith_solver_set_coordinates(solver, VERTICES, 3, points));
    check_solution(solver, &cavity, 0, EDGES);

    cavity.signs[2] = 0;
    OK(try_gradient(solver, &cavity, 0, EDGES));
    INVALID(krylith_solver_set_up(solver), "row 2 of the gradient does not sum to zero");
    krylith_solver_destroy(solver);
    krylith_context_destroy(context);
    puts("edges ... ok");
}
