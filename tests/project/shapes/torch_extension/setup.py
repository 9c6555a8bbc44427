from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="cube",
    packages=["cube"],
    ext_modules=[CUDAExtension("cube._native", ["csrc/module.cpp", "csrc/cube.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
