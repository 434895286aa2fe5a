# Needs gfortran, and a shared BLAS and LAPACK.
FC = gfortran
FFLAGS = -O2 -g
MODULE := $(shell fhelium-trace config --fortran)
LIBS := $(shell fhelium-trace config --libs) -llapack -lblas

.NOTPARALLEL:
all: solve libsubspace.so

solve: subspace.f90 main.f90
	$(FC) $(FFLAGS) $(MODULE) $^ $(LIBS) -o $@

libsubspace.so: subspace.f90
	$(FC) $(FFLAGS) -shared -fPIC $(MODULE) $^ $(LIBS) -o $@
