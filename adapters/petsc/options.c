// Krylith's options from PETSc's database. The keys pass through unread, so Krylith alone knows and checks them.

#include "plugin.h"

#include <errno.h>
#include <strings.h>

static const char *const own_keys[] = {"mode", "device", "threads", "config", "report"};

static PetscBool is_own(const char *key) {
    for (size_t k = 0; k < sizeof own_keys / sizeof *own_keys; k++) {
        if (!strcmp(key, own_keys[k])) return PETSC_TRUE;
    }
    return PETSC_FALSE;
}

static PetscErrorCode append(PetscSegBuffer text, const char *part) {
    const size_t length = strlen(part);
    char *end;

    PetscFunctionBegin;
    PetscCall(PetscSegBufferGet(text, length, &end));
    PetscCall(PetscMemcpy(end, part, length));
    PetscFunctionReturn(PETSC_SUCCESS);
}

// TOML wants quotes around a word, and refuses numbers such as 1.e-8.
static PetscErrorCode append_option(PetscSegBuffer text, const char *key, const char *value) {
    char number[32], *end;

    PetscFunctionBegin;
    if (!value || !*value) value = "true";
    const double real = strtod(value, &end);
    if (!*end) {
        PetscCall(PetscSNPrintf(number, sizeof number, "%.17g", real));
        value = number;
    }
    const PetscBool is_word =
        (PetscBool)(*end && !strchr("[{'\"", *value) && strcmp(value, "true") && strcmp(value, "false"));
    PetscCall(append(text, key));
    // The short form `pc = "amg"` could not stand beside `pc.amg.sweeps`.
    if (is_word && !strcmp(key, "pc")) PetscCall(append(text, ".kind"));
    PetscCall(append(text, is_word ? " = '" : " = "));
    PetscCall(append(text, value));
    PetscCall(append(text, is_word ? "'\n" : "\n"));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode append_database(PetscSegBuffer text, PC pc) {
    const PetscOptions options = ((PetscObject)pc)->options;
    const char *prefix;
    char stem[PETSC_MAX_OPTION_NAME], *all, *rest;

    PetscFunctionBegin;
    PetscCall(PCGetOptionsPrefix(pc, &prefix));
    PetscCall(PetscSNPrintf(stem, sizeof stem, "-%spc_krylith_", prefix ? prefix : ""));
    PetscCall(PetscOptionsGetAll(options, &all));
    for (char *name = strtok_r(all, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        const char *value;
        PetscBool is_set;
        if (strncasecmp(name, stem, strlen(stem))) continue;
        char *key = name + strlen(stem);
        PetscCall(PetscStrtolower(key));
        PetscCall(PetscOptionsFindPair(options, NULL, name, &value, &is_set));
        if (is_set && !is_own(key)) PetscCall(append_option(text, key, value));
    }
    PetscCall(PetscFree(all));
    PetscFunctionReturn(PETSC_SUCCESS);
}

// Only the first rank needs to see the file.
static PetscErrorCode append_file(PetscSegBuffer text, MPI_Comm comm, const char *path) {
    enum { LIMIT = 1 << 20 };
    PetscMPIInt rank;
    // The bytes read, or minus the error's number.
    int length = 0;
    char *bytes;

    PetscFunctionBegin;
    PetscCall(PetscCalloc1(LIMIT + 1, &bytes));
    PetscCallMPI(MPI_Comm_rank(comm, &rank));
    if (rank == 0) {
        FILE *file = fopen(path, "rb");
        if (file) length = (int)fread(bytes, 1, LIMIT + 1, file);
        if (!file || ferror(file)) length = -errno;
        if (length > LIMIT) length = -EFBIG;
        if (length > 0 && memchr(bytes, 0, length)) length = -EILSEQ;
        if (file) fclose(file);
    }
    PetscCallMPI(MPI_Bcast(&length, 1, MPI_INT, 0, comm));
    if (length < 0) PetscCall(PetscFree(bytes));
    PetscCheck(length >= 0, comm, PETSC_ERR_FILE_READ, "Cannot read %s as UTF-8 text: %s", path, strerror(-length));
    PetscCallMPI(MPI_Bcast(bytes, length, MPI_CHAR, 0, comm));
    // A byte-order mark is allowed only at the start of the whole text.
    PetscCall(append(text, strncmp(bytes, "\xEF\xBB\xBF", 3) ? bytes : bytes + 3));
    PetscCall(PetscFree(bytes));
    PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode options_read(PC pc, const char *file, char **toml) {
    PetscSegBuffer text;
    char *end;

    PetscFunctionBegin;
    PetscCall(PetscSegBufferCreate(1, 256, &text));
    PetscCall(append_database(text, pc));
    if (*file) PetscCall(append_file(text, PetscObjectComm((PetscObject)pc), file));
    PetscCall(PetscSegBufferGet(text, 1, &end));
    *end = '\0';
    PetscCall(PetscSegBufferExtractAlloc(text, toml));
    PetscCall(PetscSegBufferDestroy(&text));
    PetscFunctionReturn(PETSC_SUCCESS);
}

PetscBool options_have(const char *toml, const char *key) {
    const size_t length = strlen(key);
    for (const char *line = toml; line; line = strchr(line, '\n')) {
        line += strspn(line, " \t\r\n");
        if (*line == '[') break;
        if (!strncmp(line, key, length) && line[length + strspn(line + length, " \t")] == '=') return PETSC_TRUE;
    }
    return PETSC_FALSE;
}
