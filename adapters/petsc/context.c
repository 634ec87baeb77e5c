// The contexts that are in use.

#include "plugin.h"

typedef struct Shared {
    MPI_Comm comm;
    char *device;
    int threads;
    int users;
    KrylithContext *context;
    struct Shared *next;
} Shared;

static Shared *all;

PetscErrorCode context_acquire(MPI_Comm comm, const char *device, int threads, KrylithContext **context) {
    PetscFunctionBegin;
    for (Shared *shared = all; shared; shared = shared->next) {
        if (shared->comm == comm && shared->threads == threads && !strcmp(shared->device, device)) {
            shared->users++;
            *context = shared->context;
            PetscFunctionReturn(PETSC_SUCCESS);
        }
    }
#ifdef PETSC_HAVE_MPIUNI
    PetscCall(raise_unless_ok(comm, krylith_context_create(device, threads, context)));
#else
    PetscCall(raise_unless_ok(comm, krylith_context_create_mpi(&comm, device, threads, context)));
#endif
    Shared *shared;
    PetscCall(PetscNew(&shared));
    PetscCall(PetscStrallocpy(device, &shared->device));
    shared->comm = comm;
    shared->threads = threads;
    shared->users = 1;
    shared->context = *context;
    shared->next = all;
    all = shared;
    PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode context_release(KrylithContext **context) {
    PetscFunctionBegin;
    Shared **link = &all;
    while (*link && (*link)->context != *context) link = &(*link)->next;
    Shared *shared = *link;
    *context = NULL;
    if (shared && --shared->users == 0) {
        *link = shared->next;
        krylith_context_destroy(shared->context);
        PetscCall(PetscFree(shared->device));
        PetscCall(PetscFree(shared));
    }
    PetscFunctionReturn(PETSC_SUCCESS);
}
