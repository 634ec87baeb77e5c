// What the parts of the PETSc plug-in share. All functions are collective.

#ifndef KRYLITH_PLUGIN_H
#define KRYLITH_PLUGIN_H

#include <krylith.h>
#include <petsc/private/pcimpl.h>

#if PETSC_VERSION_LT(3, 18, 0)
#error "The plug-in needs PETSc 3.18 or later."
#elif PETSC_VERSION_LT(3, 19, 0)
#define PETSC_SUCCESS 0
#endif

#if !defined(PETSC_USE_REAL_SINGLE) && !defined(PETSC_USE_REAL_DOUBLE)
#error "Krylith needs a PETSc in single or double precision."
#endif

#if defined(PETSC_USE_COMPLEX) && defined(PETSC_USE_REAL_SINGLE)
#define SCALAR KRYLITH_COMPLEX_FLOAT
#elif defined(PETSC_USE_COMPLEX)
#define SCALAR KRYLITH_COMPLEX_DOUBLE
#elif defined(PETSC_USE_REAL_SINGLE)
#define SCALAR KRYLITH_FLOAT
#else
#define SCALAR KRYLITH_DOUBLE
#endif

// Makes a PETSc error of a status that is not KRYLITH_OK.
PetscErrorCode raise_unless_ok(MPI_Comm comm, KrylithStatus status);

// context.c

// A context is shared by the preconditioners of one communicator, since each has threads and a duplicate of it.
PetscErrorCode context_acquire(MPI_Comm comm, const char *device, int threads, KrylithContext **context);
PetscErrorCode context_release(KrylithContext **context);

// matrix.c

// Krylith's copy of a Mat, and which Mat that was, in which state.
typedef struct {
    KrylithMatrix *matrix;
    PetscObjectId id;
    PetscObjectState state;
    // A digest of this rank's starts and columns.
    uint64_t pattern;
} MatrixCopy;

PetscErrorCode matrix_has_entries(Mat mat, PetscBool *has_entries);
PetscErrorCode matrix_is_current(const MatrixCopy *copy, Mat mat, PetscBool *is_current);

// If Krylith refuses the values, `status` says so and the copy is empty.
PetscErrorCode matrix_copy(MatrixCopy *copy, Mat mat, const KrylithContext *context, KrylithStatus *status);
void matrix_clear(MatrixCopy *copy);

// This rank's rows of the basis, one vector after another, in an array for PetscFree.
PetscErrorCode null_space_basis(MatNullSpace space, PetscInt rows, PetscInt *count, PetscScalar **basis);

// preconditioner.c

typedef struct {
    KrylithPreconditioner *inverse;
    KrylithVector *input;
    KrylithVector *output;
    PetscInt rows;
    // What the vectors borrow between applications, since they must not keep PETSc's arrays. It is never touched.
    PetscScalar *idle;
} Preconditioner;

// From a solver's matrix, options and further inputs. Clear it after a failure too.
PetscErrorCode preconditioner_create(Preconditioner *self, const KrylithContext *context, const KrylithSolver *solver,
                                     PetscInt rows, KrylithStatus *status);
KrylithStatus preconditioner_apply(const Preconditioner *self, KrylithOp op, PetscInt count, const PetscScalar *b,
                                   PetscScalar *x);
PetscErrorCode preconditioner_clear(Preconditioner *self);

// options.c

// Krylith's options as TOML, for PetscFree: each -pc_krylith_KEY that is not the plug-in's own, and then the file.
PetscErrorCode options_read(PC pc, const char *file, char **toml);

// Whether the TOML sets this key at its top level. Not collective.
PetscBool options_have(const char *toml, const char *key);

#endif
