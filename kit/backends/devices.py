"""The choice of script template for a device other than the host CPU."""

from typing import Any

from kit.backends.build import Build
from kit.upstream.releases import release_for

#: The language that the code generator emits, by target kind.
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
    """Return the keyword arguments for `module_script`. The host CPU needs none."""
    kind = build.target["kind"]
    if build.arm_runtime:
        return {"template": "arm.py.jinja"}
    if kind == "cuda":
        always_fast_math = release_for(tvm_version).cuda_always_uses_fast_math
        return {"template": "cuda.py.jinja", "always_fast_math": always_fast_math}
    if kind in GPU_LANGUAGES:
        return {"template": "gpu.py.jinja", "language": GPU_LANGUAGES[kind]}
    return {}
