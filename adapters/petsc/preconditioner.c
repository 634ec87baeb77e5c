// Krylith's preconditioner, applied to PETSc's arrays where they lie.

#include "plugin.h"

PetscErrorCode preconditioner_create(Preconditioner *self, const KrylithContext *context, const KrylithSolver *solver,
                                     PetscInt rows, KrylithStatus *status) {
    PetscFunctionBegin;
    self->rows = rows;
    PetscCall(PetscMalloc1(rows, &self->idle));
    *status = krylith_vector_wrap(context, SCALAR, rows, self->idle, &self->input);
    if (*status == KRYLITH_OK) *status = krylith_vector_wrap(context, SCALAR, rows, self->idle, &self->output);
    if (*status == KRYLITH_OK) *status = krylith_preconditioner_create_from_solver(solver, &self->inverse);
    PetscFunctionReturn(PETSC_SUCCESS);
}

static KrylithStatus lend(const Preconditioner *self, const PetscScalar *input, PetscScalar *output) {
    const KrylithStatus status = krylith_vector_borrow_host(self->input, self->rows, (void *)input);
    return status == KRYLITH_OK ? krylith_vector_borrow_host(self->output, self->rows, output) : status;
}

KrylithStatus preconditioner_apply(const Preconditioner *self, KrylithOp op, PetscInt count, const PetscScalar *b,
                                   PetscScalar *x) {
    KrylithStatus status = KRYLITH_OK;
    for (size_t column = 0; status == KRYLITH_OK && column < (size_t)count; column++) {
        status = lend(self, b + column * self->rows, x + column * self->rows);
        if (status == KRYLITH_OK) status = krylith_preconditioner_apply(self->inverse, op, self->input, self->output);
    }
    const KrylithStatus returned = lend(self, self->idle, self->idle);
    return status == KRYLITH_OK ? returned : status;
}

PetscErrorCode preconditioner_clear(Preconditioner *self) {
    PetscFunctionBegin;
    krylith_preconditioner_destroy(self->inverse);
    krylith_vector_destroy(self->input);
    krylith_vector_destroy(self->output);
    PetscCall(PetscFree(self->idle));
    PetscCall(PetscMemzero(self, sizeof *self));
    PetscFunctionReturn(PETSC_SUCCESS);
}
