# Sourced by the test scripts: Open MPI on one machine, as any user, with more ranks than cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
# Debian's MPICH on shared memory.
export UCX_TLS=self,sm
# PoCL on two threads, which exposes races, and without compiling each kernel a second time for its group size.
export POCL_MAX_PTHREAD_COUNT=2 POCL_WORK_GROUP_SPECIALIZATION=0
