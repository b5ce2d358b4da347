"""The choice of script template for a build's executor and device."""

from kit.backends.build import Build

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


def template_for(build: Build) -> str:
    kind = build.target["kind"]
    if build.needs_relay:
        return "relay.py.jinja"
    if build.arm_runtime:
        return "arm.py.jinja"
    if kind in GPU_LANGUAGES:
        return "cuda.py.jinja" if kind == "cuda" else "gpu.py.jinja"
    return "relax.py.jinja"
