// On three ranks, one of them empty: the bits of one process, and failures that reach every rank.
#include "cavity.h"
#include <mpi.h>

// The standard interface of MPI 5 has this in place of the Fortran conversion.
#ifdef MPI_ABI_VERSION
#define MPI_Comm_c2f MPI_Comm_toint
#endif

// The ranks share the vertices as they like.
static void with_a_gradient(const KrylithContext *context, int rank) {
    static Cavity cavity;
    const int edges[] = {0, 70, 70, EDGES}, vertices[] = {0, 10, VERTICES, VERTICES};
    int first = edges[rank], end = edges[rank + 1];
    fill(&cavity);
    KrylithSolver *solver = ams_for(context, &cavity, first, end);
    INVALID(try_gradient(solver, &cavity, first, end - (rank == 2)), "the gradient has 229 rows");
    OK(try_gradient(solver, &cavity, first, end));
    OK(krylith_solver_set_coordinates(solver, vertices[rank + 1] - vertices[rank], 3, cavity.points[vertices[rank]]));
    check_solution(solver, &cavity, first, end);
    krylith_solver_destroy(solver);
}

int main(void) {
    int rank, cuts[] = {0, 5, 5, N};
    MPI_Init(NULL, NULL);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    const char *options = "method = 'cg'\npc = 'jacobi'";
    Rows whole = tridiagonal(0, N, -1, 2.1, -1), own = tridiagonal(cuts[rank], cuts[rank + 1], -1, 2.1, -1);
    double b[N], expected[N], x[N];
    for (int row = 0; row < N; row++) b[row] = sin(row);

    KrylithContext *contexts[3];
    OK(krylith_context_create(NULL, 1, &contexts[0]));
    MPI_Comm null = MPI_COMM_NULL;
    INVALID(krylith_context_create_mpi(&null, NULL, 1, &contexts[1]), "MPI_COMM_NULL");
    INVALID(krylith_context_create_mpi_fortran(MPI_Comm_c2f(null), NULL, 1, &contexts[1]), "MPI_COMM_NULL");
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

    KrylithSolver *alone = factors_for(contexts[0], &whole), *shared = factors_for(contexts[1], &own);
    OK(krylith_factors_inverse_diagonal(alone, N, expected));
    INVALID(krylith_factors_inverse_diagonal(shared, own.rows, rank == 2 ? NULL : x), "`out` is a null");
    OK(krylith_factors_inverse_diagonal(shared, own.rows, x));
    CHECK(!memcmp(x, expected + cuts[rank], own.rows * sizeof(double)));
    OK(krylith_factors_solve_triangle(alone, KRYLITH_LOWER, KRYLITH_ADJOINT, N, 1, b, expected));
    OK(krylith_factors_solve_triangle(shared, KRYLITH_LOWER, KRYLITH_ADJOINT, own.rows, 1, b + cuts[rank], x));
    CHECK(!memcmp(x, expected + cuts[rank], own.rows * sizeof(double)));
    Rows d;
    OK(krylith_factors_entries(shared, KRYLITH_DIAGONAL, &d.entries));
    OK(krylith_factors_copy_csr64(shared, KRYLITH_DIAGONAL, 0, own.rows, d.entries, d.starts, d.columns, d.values));
    CHECK(d.entries == own.rows && (!own.rows || d.columns[0] == cuts[rank]));
    krylith_solver_destroy(alone);
    krylith_solver_destroy(shared);

    with_a_gradient(contexts[1], rank);

    KrylithMatrix *matrix;
    if (rank == 2) own.columns[0] = -1;
    INVALID(try_matrix(contexts[1], &own, &matrix), "row 6");
    for (int k = 0; k < 3; k++) krylith_context_destroy(contexts[k]);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    if (rank == 0) puts("3 ranks ... ok");
}
