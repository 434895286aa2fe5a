"""What processes find in their surroundings: variables and directories. C gets them too."""

# Each launcher's variables: the rank, the size, and those that are the same for all ranks of one
# launch. The innermost launcher comes first: torchrun may run under srun. A size of - is not told.
# A name with dashes is an option of the launcher's process above this one.
LAUNCHERS = [
    "RANK WORLD_SIZE TORCHELASTIC_RUN_ID MASTER_ADDR MASTER_PORT SLURM_JOB_ID",
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE PMIX_NAMESPACE OMPI_MCA_ess_base_jobid",
    "PMI_RANK PMI_SIZE PMI_JOBID PMI_KVSNAME PALS_APID SLURM_JOB_ID SLURM_STEP_ID --control-port",
    "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_JOB_ID SLURM_STEP_ID",
    "PALS_RANKID - PALS_APID PBS_JOBID",
    "PMIX_RANK - PMIX_NAMESPACE",
]
LAUNCHER_DEPTH = 8  # how far above, at most

# Stores are mapped from a run's local folder. core/store_file.h says why, and docs/file-format.md
# describes these names.
LOCAL_PLACES = [
    "/tmp",
    "/dev/shm",
]
LOCAL_PREFIX = "fhelium_trace-stores-"  # before the id of the user who writes there
LOCAL_SUFFIX = ".of"  # before the id of the user who began the run
OUTPUT_LINK = "output"  # leads to the run's folder in the output directory
COPIED_MARK = "copied"  # that folder has been made
LOCK_SUFFIX = ".lock"  # of the file that a Python root holds from its import on
LOSS_SUFFIX = ".lost"  # after a store's name, and before the errno that unmapped it
EXPORTS_SUFFIX = ".exports"  # of the hidden list of what was written beside a saved run

# A variable that a tool sets for the programs it launches, and the tool's name.
TOOLS = [
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR Nsight Compute",
    "NV_NSIGHT_INJECTION_PORT_BASE Nsight",
    "NSYS_PROFILING_SESSION_ID Nsight Systems",
    "NV_SANITIZER_INJECTION_PORT_BASE compute-sanitizer",
]

# What `fhelium-trace run` tells the compiled programs below it: the name of its local folder, its
# folder in the output directory, its mode, and whether to hook BLAS.
RUN_FOLDER_VARIABLE = "_FHELIUM_TRACE_FOLDER"
RUN_COPIES_VARIABLE = "_FHELIUM_TRACE_COPIES"
RUN_MODE_VARIABLE = "_FHELIUM_TRACE_MODE"
RUN_BLAS_VARIABLE = "_FHELIUM_TRACE_BLAS"
RUN_TARGETS_VARIABLE = "_FHELIUM_TRACE_TARGETS"  # and what it tells each Python
RUN_NVTX_VARIABLE = "_FHELIUM_TRACE_NVTX"  # `every` for NVTX ranges, if they are to be recorded

NVTX_TOOL_VARIABLE = "NVTX_INJECTION64_PATH"  # names the library that gets a program's ranges
OWN_NVTX_DOMAIN = "fhelium_trace"  # of the ranges that we export
