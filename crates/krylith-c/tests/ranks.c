// On three ranks, one of them empty: the bits of one process, and failures that reach every rank.
#include "common.h"
#include <mpi.h>

int main(void) {
    int rank, cuts[] = {0, 5, 5, N};
    MPI_Init(NULL, NULL);
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_rank(comm, &rank);
    const char *options = "method = 'cg'\npc = 'jacobi'";
    Rows whole = tridiagonal(0, N, -1, 2.1, -1), own = tridiagonal(cuts[rank], cuts[rank + 1], -1, 2.1, -1);
    double b[N], expected[N], x[N];
    for (int row = 0; row < N; row++) b[row] = sin(row);

    KrylithContext *contexts[3];
    OK(krylith_context_create(NULL, 1, &contexts[0]));
    OK(krylith_context_create_mpi(&comm, NULL, 1, &contexts[1]));
    OK(krylith_context_create_mpi_fortran(MPI_Comm_c2f(comm), NULL, 1, &contexts[2]));
    KrylithSolver *solver = solver_for(contexts[0], &whole, options);
    OK(krylith_solve(solver, N, b, expected));
    krylith_solver_destroy(solver);

    for (int k = 1; k < 3; k++) {
        solver = solver_for(contexts[k], &own, options);
        INVALID(krylith_solve(solver, own.rows, rank == 2 ? NULL : b, x), "`b` is a null");
        INVALID(krylith_solve_many(solver, KRYLITH_PLAIN, own.rows, rank == 1 ? 2 : 1, b, NULL, x), "disagree");
        INVALID(krylith_solver_set_near_null(solver, own.rows, rank == 0, b), "disagree");
        OK(krylith_solve(solver, own.rows, own.rows ? b + cuts[rank] : NULL, own.rows ? x : NULL));
        CHECK(number(solver, "ranks") == 3 && !memcmp(x, expected + cuts[rank], own.rows * sizeof(double)));
        krylith_solver_destroy(solver);
    }
    KrylithMatrix *matrix;
    if (rank == 2) own.columns[0] = -1;
    INVALID(try_matrix(contexts[1], &own, &matrix), "row 6");
    for (int k = 0; k < 3; k++) krylith_context_destroy(contexts[k]);
    MPI_Finalize();
    if (rank == 0) puts("3 ranks ... ok");
}
