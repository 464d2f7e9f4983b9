"""Builds the compiled core. NEST_FAST_SANITIZE=1 adds bounds checks and the sanitizers."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# The first macOS whose C++ library can spell a float.
os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "13.3")

checked = os.environ.get("NEST_FAST_SANITIZE") == "1"
sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if checked else []
# Cython's error paths make small functions look large, so the compiler must be told to inline them.
optimised = ["-O2", "-g0", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
tuning = ["-O0", "-g1", "-D_GLIBCXX_ASSERTIONS", "-DNEST_CHECKED"] if checked else optimised

core = Extension(
    "nest_fast._core",
    ["src/_core.pyx"],
    depends=glob("src/**/*.*", recursive=True),
    include_dirs=["src"],
    language="c++",
    extra_compile_args=[
        "-std=c++17",
        "-fno-strict-aliasing",
        "-Wno-sign-compare",
        "-Wno-unused-function",
        *tuning,
        *sanitizers,
    ],
    extra_link_args=sanitizers,
)

setup(
    ext_modules=cythonize(
        [core],
        build_dir="build/checked" if checked else "build/cython",
        include_path=["src"],
        compiler_directives={"boundscheck": checked},
    )
)
