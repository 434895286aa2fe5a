"""What torchrun, MPI and Slurm tell a process about the launch that it is part of."""

import os
import zlib
from typing import NamedTuple

# The innermost launcher comes first: torchrun may run under srun. Each has its rank, its size, and
# the variables that are the same for all ranks of one launch.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID")),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")),
    ("PMI_RANK", "PMI_SIZE", ("PMI_JOBID", "PMI_KVSNAME", "SLURM_JOB_ID", "SLURM_STEP_ID")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID")),
)


class Launch(NamedTuple):
    rank: int
    size: int
    mark: str  # equal within a launch; successive launches may have the same


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isascii() and text.isdecimal() else None


def rank() -> int | None:
    numbers = (_number(variable) for variable, _, _ in _LAUNCHERS)
    return next((number for number in numbers if number is not None), None)


def launch() -> Launch | None:
    """None unless this process is one of several ranks."""
    for rank_variable, size_variable, shared in _LAUNCHERS:
        number, size = _number(rank_variable), _number(size_variable)
        if number is not None and size is not None and size > 1:
            values = repr([size, *map(os.environ.get, shared)])
            return Launch(number, size, f"{zlib.crc32(values.encode()):08x}")
    return None
