"""The interpreter accepts much that a GPU would not, so the kernel is also compiled for real ones."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("triton")

COMPILE = """
import sys, triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from sgspark.kernels.gpu import launch_shape, sgns

architecture, *sizes = map(int, sys.argv[1:])
shape, options = launch_shape(*sizes)
kinds = ["*fp32"] * 5 + ["*i32"] * 4 + ["*fp32", "i32", "i32", "fp32"] + ["constexpr"] * len(shape)
aligned = {(i,): [["tt.divisibility", 16]] for i in (0, 1)}
source = ASTSource(sgns, dict(zip(sgns.arg_names, kinds, strict=True)), shape, aligned)
kernel = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
assert kernel.asm["cubin"] and kernel.metadata.shared <= 160_000  # an A100's shared memory
print(kernel.asm["ptx"])
"""


@pytest.mark.parametrize(
    ("architecture", "sizes"), [(80, "100 10 5"), (80, "300 16 500"), (90, "128 10 5"), (90, "300 128 20 64")]
)
def test_it_compiles(architecture, sizes, tmp_path):
    """The sizes are those of `launch_shape`."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", COMPILE, str(architecture), *sizes.split()]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(part in result.stdout for part in (f"sm_{architecture}", "mma", "relaxed", "ld.global.cg"))
    assert "cp.async" not in result.stdout
