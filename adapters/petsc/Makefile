# Builds the plug-in for the PETSc and the Krylith that pkg-config finds.
#   make [BUILD=FOLDER] [PETSC_DIR=... PETSC_ARCH=...]
#   make install PREFIX=FOLDER

SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2

PKG_CONFIG := $(if $(PETSC_DIR),PKG_CONFIG_PATH="$(PETSC_DIR)/$(PETSC_ARCH)/lib/pkgconfig:$$PKG_CONFIG_PATH") pkg-config
# It must be the compiler of PETSc's own MPI.
CC := $(shell $(PKG_CONFIG) --variable=ccompiler PETSc)
PACKAGES := $(shell $(PKG_CONFIG) --cflags --libs PETSc krylith)
RPATH := -Wl,-rpath,$(shell $(PKG_CONFIG) --variable=libdir krylith)

# PETSc finds the entry point by this name. It closes the file at its end, which must not unload running threads.
$(BUILD)/libkrylith_petsc.so: $(addprefix $(SOURCE),context.c matrix.c options.c pc.c preconditioner.c plugin.h)
	$(if $(PACKAGES),,$(error pkg-config must find PETSc and krylith: set PETSC_DIR and PKG_CONFIG_PATH))
	mkdir -p $(BUILD)
	$(CC) $(CFLAGS) -fPIC -fvisibility=hidden -shared $(filter %.c,$^) \
	  $(LDFLAGS) $(PACKAGES) $(RPATH) -Wl,-z,nodelete -o $@

install: $(BUILD)/libkrylith_petsc.so
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/lib" $<

.PHONY: install
