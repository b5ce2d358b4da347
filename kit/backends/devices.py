"""Which script suits a build for another device than this machine's CPU."""

from typing import Any

from kit.backends.build import Build
from kit.upstream.releases import release_for

#: By the kind of TVM's target, what its code generator writes.
GPU_LANGUAGES: dict[object, str] = {
    "cuda": "CUDA source",
    "opencl": "OpenCL source",
    "metal": "Metal source",
    "webgpu": "WGSL source",
    "vulkan": "SPIR-V",
    "rocm": "AMD GPU code",
    "nvptx": "PTX",
}


def device_template(build: Build, tvm_version: str | None) -> dict[str, Any]:
    """The keywords for `module_script`. There are none for this machine's CPU."""
    kind = build.target["kind"]
    if build.arm_runtime:
        return {"template": "arm.py.jinja"}
    if kind == "cuda":
        always_fast_math = release_for(tvm_version).cuda_always_uses_fast_math
        return {"template": "cuda.py.jinja", "always_fast_math": always_fast_math}
    if kind in GPU_LANGUAGES:
        return {"template": "gpu.py.jinja", "language": GPU_LANGUAGES[kind]}
    return {}
