"""Rows of weights are padded to whole cache lines. The kernels rely on it, and the driver plans memory by it."""

LINE = 16  # floats in a 64-byte cache line
MOST_GPU_CONTEXTS = 128  # of a triple: the GPU kernel pads them to one tile


def row_stride(dim: int) -> int:
    return -(-dim // LINE) * LINE
