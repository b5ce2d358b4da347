"""The targets for devices other than this machine's CPU: an emulated Arm, and the GPUs."""

import platform
import re
from dataclasses import replace

from kit.backends.build import Build
from kit.backends.devices import GPU_LANGUAGES
from kit.backends.gaps import MISSING_DTYPES
from kit.runner.target import Target
from kit.upstream.releases import release_for
from kit.workers.arm import ARM_RUNTIME, missing_tools, runtime_folder
from kit.workers.environment import Environment

_ARM = {"kind": "llvm", "mtriple": "aarch64-linux-gnu"}


class ArmTarget(Target):
    @property
    def install(self) -> str | None:
        return None if self._other_problem or runtime_folder().exists() else ARM_RUNTIME

    @property
    def _obstacle(self) -> str | None:
        if self.install:
            return f"it needs TVM's runtime for Arm: add it with `relay-lab tvm add {ARM_RUNTIME}`"
        return self._other_problem

    @property
    def _other_problem(self) -> str | None:
        """Why the target could not run even with the Arm runtime installed."""
        if self.environment.version != (own := Environment().version):
            return f"the runtime for Arm works only with TVM {own}"
        if self.build and self.build.for_host_cpu:
            return "an emulated CPU cannot be 'native': name a CPU, such as neoverse-v1"
        if tools := missing_tools():
            then = "" if runtime_folder().exists() else f", then `relay-lab tvm add {ARM_RUNTIME}`"
            return f"it needs {tools}{then}"
        return None


class GpuTarget(Target):
    @property
    def _has_pipeline(self) -> bool:
        return release_for(self.environment.release).has_gpu_pipeline

    @property
    def install(self) -> str | None:
        return super().install if self._has_pipeline else None

    @property
    def _obstacle(self) -> str | None:
        if not self._has_pipeline:
            return f"TVM {self.environment.version} has no GPU pipeline for Relax"
        return super()._obstacle


def device_targets() -> tuple[Target, ...]:
    neon, sve = (Build(_ARM | {"mattr": mattr}) for mattr in (["+neon"], ["+v8.2a", "+sve"]))
    return (
        _emulated("aarch64", "64-bit Arm with NEON, run under QEMU", neon),
        _emulated("aarch64-sve", "64-bit Arm with SVE, run under QEMU", sve),
        _gpu("cuda", "TVM's GPU pipeline. Without a GPU, programs are compiled but not run"),
        _gpu("opencl", "TVM's GPU pipeline, compiled to OpenCL source but not run"),
        _gpu("metal", "TVM's GPU pipeline, compiled to Metal source but not run"),
        _gpu("webgpu", "TVM's GPU pipeline, compiled to WGSL source but not run"),
    )


def on_its_device(given: Target) -> Target:
    """Turn a target given as JSON into a GPU target or an emulated Arm target, if it is one."""
    spec = given.tvm_build.target
    if spec["kind"] in GPU_LANGUAGES:
        return _gpu(given.name, given.description, given.tvm_build)
    is_arm = re.fullmatch(r"aarch64-(\w+-)?linux-gnu", str(spec.get("mtriple")))
    if is_arm and spec["kind"] == "llvm" and platform.machine() != "aarch64":
        emulated = _emulated(given.name, given.description, given.tvm_build)
        return given if emulated.unavailable else emulated
    return given


def _emulated(name: str, description: str, build: Build) -> Target:
    build = replace(build, arm_runtime=str(runtime_folder()))
    return ArmTarget(name, description, build, timing="emulated")


def _gpu(name: str, description: str, build: Build | None = None) -> Target:
    build = build or Build({"kind": name})
    lacks = frozenset(MISSING_DTYPES.get(build.target["kind"], ()))
    return GpuTarget(name, description, build, lacks=lacks)
