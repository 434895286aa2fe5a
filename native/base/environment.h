/* The variables that other programs set for ours. `make generate` writes
 * fhelium_trace/runtime/environment.py from this file, so every value here is a literal. */
#pragma once

/* Each launcher's variables: the rank, the size, and those that are the same for all ranks of one
 * launch. The innermost launcher comes first: torchrun may run under srun. */
static const char *const LAUNCHERS[] = {
    "RANK WORLD_SIZE TORCHELASTIC_RUN_ID MASTER_ADDR MASTER_PORT SLURM_JOB_ID",
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE PMIX_NAMESPACE OMPI_MCA_ess_base_jobid",
    "PMI_RANK PMI_SIZE PMI_JOBID PMI_KVSNAME SLURM_JOB_ID SLURM_STEP_ID",
    "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_JOB_ID SLURM_STEP_ID",
};

/* A variable that a tool sets for the programs it launches, or that turns a profiler on, and the
 * tool's name. */
static const char *const PROFILERS[] = {
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR Nsight Compute",
    "NV_NSIGHT_INJECTION_PORT_BASE Nsight",
    "NSYS_PROFILING_SESSION_ID Nsight Systems",
    "NV_SANITIZER_INJECTION_PORT_BASE compute-sanitizer",
    "KINETO_USE_DAEMON Kineto's on-demand profiler",
    "JAX_ENABLE_PGLE JAX's profile-guided optimiser",
};

/* What `fhelium-trace run` tells the compiled programs below it: its folder, its mode, and whether
 * to hook BLAS. */
#define RUN_FOLDER_VARIABLE "_FHELIUM_TRACE_FOLDER"
#define RUN_MODE_VARIABLE "_FHELIUM_TRACE_MODE"
#define RUN_BLAS_VARIABLE "_FHELIUM_TRACE_BLAS"
