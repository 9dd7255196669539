"""How many programs of a compiled kernel a GPU holds at once. The rest of a larger grid would only wait their turn."""

from typing import Any

WARP = 32  # threads
REGISTER_BANKS, BANK_REGISTERS = 4, 1 << 14  # of a multiprocessor. All of a warp's registers are in one bank.
REGISTER_STEP = 8  # a thread's registers are rounded up to so many
RESERVED_BYTES = 1 << 10  # of shared memory, for each program, from sm_80 on
MOST_PROGRAMS = 32  # on a multiprocessor. Some allow fewer, and there this errs toward more damping.


def resident_programs(gpu: Any, registers: int, shared_bytes: int, warps: int) -> int:
    """`gpu` is PyTorch's device properties. A program has so many `warps`, and each thread so many `registers`."""
    warp_registers = WARP * REGISTER_STEP * -(-registers // REGISTER_STEP)
    limits = [
        MOST_PROGRAMS,
        gpu.max_threads_per_multi_processor // (WARP * warps),
        REGISTER_BANKS * (BANK_REGISTERS // warp_registers) // warps,
    ]
    if shared_bytes and (room := getattr(gpu, "shared_memory_per_multiprocessor", 0)):  # an older PyTorch lacks it
        limits.append(room // (shared_bytes + RESERVED_BYTES * (gpu.major >= 8)))
    return gpu.multi_processor_count * max(1, min(limits))
