"""What a launcher, such as `accelerate launch`, tells a process through its environment. This loads no torch."""

import os
from dataclasses import dataclass

from turnwise.storage.errors import BadInput

# As torch's launcher names them, and then the MPIs that Accelerate starts on CPUs.
RANK_AND_SIZE = (
    ("RANK", "WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
)
MIXED_PRECISION = "ACCELERATE_MIXED_PRECISION"
PRECISIONS = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}


@dataclass(frozen=True)
class Launch:
    """This process's rank, and how many processes the launcher started."""

    rank: int = 0
    size: int = 1

    @classmethod
    def read(cls) -> "Launch":
        for rank_name, size_name in RANK_AND_SIZE:
            rank, size = os.environ.get(rank_name, ""), os.environ.get(size_name) or "1"
            if size == "1":
                continue
            if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
                raise BadInput(
                    f"The environment has {size_name}={size} and {rank_name}={rank}, which is not one process of "
                    f"several. Unset {size_name}, or start training with 'accelerate launch'."
                )
            return cls(int(rank), int(size))
        return cls()


def launched_precision(setting: str) -> str:
    """The launcher's `--mixed_precision` stands in for "auto"."""
    asked = os.environ.get(MIXED_PRECISION)
    if setting != "auto" or asked is None:
        return setting
    if asked.lower() not in PRECISIONS:
        raise BadInput(f"The launcher's mixed_precision must be one of {', '.join(PRECISIONS)}, not {asked!r}")
    return PRECISIONS[asked.lower()]


def was_launched_alone() -> bool:
    """Whether Accelerate was asked for several processes and started one, as it does without GPUs or MPI."""
    asked_for_several = MIXED_PRECISION in os.environ and "MASTER_ADDR" in os.environ
    return asked_for_several and not any(size in os.environ for _, size in RANK_AND_SIZE)


def forget_launch() -> None:
    """Clear the launcher's variables, for a process that works alone whatever started its parent."""
    for name in ("LOCAL_RANK", *(name for pair in RANK_AND_SIZE for name in pair)):
        os.environ.pop(name, None)
