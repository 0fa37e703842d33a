"""Compiles each module that has a .pxd beside it. With no C compiler, the install is plain Python.

STREAMEVAL_BUILD=required fails instead of falling back, and STREAMEVAL_BUILD=checked also turns on
the bounds checks that a normal build leaves out.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

MODE = os.environ.get("STREAMEVAL_BUILD", "")
CHECKED = MODE == "checked"
# These .pxd files hold C definitions, and their .py files stand in for them when not compiled.
NOT_COMPILED = {"native", "codes"}
# Cython's support code, built once and not into every module.
SUPPORT = "streameval._cython_support"
# Events are made by the million and form no cycles, so the garbage collector need not know them.
MORE_DIRECTIVES = {"streameval.event": {"no_gc": True, "freelist": 8}}
# A .pxd cannot give those to a class, and a module can have them only if they have defaults.
get_directive_defaults().update(no_gc=False, freelist=0)


class BuildAllOrNothing(build_ext):
    """Compiled modules import each other's C interfaces, so a partial build is of no use."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            if MODE:
                raise
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = self.distribution.ext_modules = []
            print(f"streameval is not compiled, and will be slower: {error}", file=sys.stderr)


def extensions():
    # Without fused multiply-adds, the compiled alarm rounds just as the plain one does.
    flags = [] if os.name == "nt" else ["-O3", "-g0", "-ffp-contract=off", "-fno-plt"]
    folder = f"build/{MODE if CHECKED else 'cython'}"
    modules = [
        Extension(".".join(path.with_suffix("").parts), [str(path.with_suffix(".py"))])
        for path in sorted(Path("streameval").rglob("*.pxd"))
        if path.stem not in NOT_COMPILED
    ]
    modules.append(Extension(SUPPORT, [f"{folder}/_cython_support.c"]))
    for module in modules:
        module.extra_compile_args = flags
    Path(folder).mkdir(parents=True, exist_ok=True)
    directives = {
        "language_level": 3,
        "annotation_typing": False,  # the annotations are for mypy, the .pxd files for C
        "auto_pickle": False,
        "boundscheck": CHECKED,
        "initializedcheck": CHECKED,
        "nonecheck": CHECKED,
        "wraparound": False,
    }
    return [
        compiled
        for module in modules
        for compiled in cythonize(
            module,
            build_dir=folder,
            shared_utility_qualified_name=SUPPORT,
            compiler_directives=directives | MORE_DIRECTIVES.get(module.name, {}),
        )
    ]


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildAllOrNothing})
