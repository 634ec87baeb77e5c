// The PETSc plug-in beside GAMG, on the 7-point Poisson problem with a random b. petsc.sh builds and runs it.
// Each time is the best of three, from the assembled Mat to x, set-up included. -side gives the points of an edge.
#include <petscksp.h>

static const struct {
    const char *name;
    const char *options;
} solvers[] = {
    {"CG with GAMG", "-ksp_type cg -ksp_norm_type unpreconditioned -pc_type gamg"},
    {"CG with Krylith", "-ksp_type cg -ksp_norm_type unpreconditioned -pc_type krylith -pc_krylith_threads 1"},
    {"Krylith's whole solve", "-ksp_type preonly -pc_type krylith -pc_krylith_threads 1"},
};

static PetscErrorCode poisson(PetscInt side, Mat *a) {
    const PetscInt size = side * side * side;
    PetscInt first, end;
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, size, size, 7, NULL, 6, NULL, a));
    PetscCall(MatGetOwnershipRange(*a, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        PetscCall(MatSetValue(*a, row, row, 6, INSERT_VALUES));
        for (PetscInt stride = 1; stride < size; stride *= side) {
            const PetscInt place = row / stride % side;
            if (place > 0) PetscCall(MatSetValue(*a, row, row - stride, -1, INSERT_VALUES));
            if (place < side - 1) PetscCall(MatSetValue(*a, row, row + stride, -1, INSERT_VALUES));
        }
    }
    PetscCall(MatAssemblyBegin(*a, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(*a, MAT_FINAL_ASSEMBLY));
    // This spares GAMG work.
    return MatSetOption(*a, MAT_SPD, PETSC_TRUE);
}

static PetscErrorCode timed_solve(Mat a, Vec b, Vec x, double *seconds, PetscInt *iterations) {
    KSP ksp;
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    const double start = MPI_Wtime();
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(KSPSetTolerances(ksp, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
    PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
    PetscCall(KSPSetFromOptions(ksp));
    PetscCall(KSPSolve(ksp, b, x));
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    *seconds = MPI_Wtime() - start;
    PetscCall(KSPGetIterationNumber(ksp, iterations));
    return KSPDestroy(&ksp);
}

int main(int argc, char **argv) {
    PetscInt side = 100;
    Mat a;
    Vec b, x, r;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(PetscOptionsGetInt(NULL, NULL, "-side", &side, NULL));
    PetscCall(poisson(side, &a));
    PetscCall(MatCreateVecs(a, &x, &b));
    PetscCall(VecDuplicate(b, &r));
    PetscCall(VecSetRandom(b, NULL));
    PetscCall(VecNormalize(b, NULL));

    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "| Solver | Seconds | KSP's iterations | Residual |\n|---|--:|--:|--:|\n"));
    for (size_t k = 0; k < sizeof solvers / sizeof *solvers; k++) {
        double seconds, best = INFINITY;
        PetscInt iterations;
        PetscReal residual;
        PetscCall(PetscOptionsClearValue(NULL, "-ksp_norm_type"));
        PetscCall(PetscOptionsInsertString(NULL, solvers[k].options));
        for (int round = 0; round < 3; round++) {
            PetscCall(timed_solve(a, b, x, &seconds, &iterations));
            best = PetscMin(best, seconds);
        }
        PetscCall(MatResidual(a, b, x, r));
        PetscCall(VecNorm(r, NORM_2, &residual));
        PetscCall(PetscPrintf(PETSC_COMM_WORLD, "| %s | %.2f | %d | %.1e |\n", solvers[k].name, best, (int)iterations,
                              (double)residual));
    }
    PetscCall(VecDestroy(&r));
    PetscCall(VecDestroy(&b));
    PetscCall(VecDestroy(&x));
    PetscCall(MatDestroy(&a));
    return PetscFinalize();
}
