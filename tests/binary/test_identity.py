import shutil
import subprocess

import pytest

from autocuda.binary.files import Damaged, fatbin
from autocuda.binary.files.elf import Elf
from autocuda.binary.identity import Compiled, same_code
from support import ROOT, needs_nvcc

pytestmark = [needs_nvcc, pytest.mark.xdist_group("twins")]

SOURCE = """
namespace {
__constant__ float scale = 1234.5f;
__device__ int counter = 0x12345678;
__global__ void step(float* x) { x[threadIdx.x] *= scale; ++counter; }
}
const char* here = __FILE__;
void launch(float* x) { step<<<0x654321, 32>>>(x); }
"""
# The gaps lengthen the line tables, and so the fatbin.
SPACED = "".join(
    f"{'// A comment' + chr(10) * 200 * n}\n{line}"
    for n, line in enumerate(SOURCE.splitlines(True))
)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """One library, built in two folders from sources that differ in their comments."""
    built = []
    for source in (SOURCE, SPACED):
        folder = tmp_path_factory.mktemp("twin")
        (folder / "k.cu").write_text(source)
        flags = "-arch=sm_90 -O3 -g -lineinfo -shared -Xcompiler -fPIC --cudart=none"
        subprocess.run(["nvcc", *flags.split(), folder / "k.cu", "-o", folder / "k.so"], check=True)
        built.append(Compiled((folder / "k.so").read_bytes(), bytes(folder)))
    return built


def test_comments_folders_and_line_tables_make_no_difference(twins):
    assert twins[0].data != twins[1].data
    assert same_code(*twins)
    assert not same_code(twins[0], Compiled(twins[1].data))  # __FILE__ names the folder


@pytest.mark.parametrize(
    "bytes_of",
    [b"\x00\x50\x9a\x44", b"\x78\x56\x34\x12", b"\x21\x43\x65\x00", b"--generate-line-info"],
    ids=["a constant", "an initialiser", "the grid", "an option for the driver's compiler"],
)
def test_any_value_counts(twins, bytes_of):
    old, new = twins
    assert bytes_of in new.data
    assert not same_code(old, new._replace(data=new.data.replace(bytes_of, bytes_of[:-1] + b"x")))


def test_so_do_instructions_and_appended_data(twins):
    old, new = twins
    entry = next(e for e in next(fatbin.fatbins(new.data, [])) if e.kind == fatbin.CUBIN)
    cubin = Elf(fatbin.unpack(new.data, entry))
    code = cubin.read(next(s for s in cubin.sections if s.name.startswith(".text.")))
    assert code in new.data
    assert not same_code(old, new._replace(data=new.data.replace(code, code[::-1])))
    assert not same_code(old, new._replace(data=new.data + b"a payload"))
    with pytest.raises(Damaged):
        same_code(old, new._replace(data=new.data[:5000]))


def test_a_fatbin_of_ptx_alone_is_compared_by_its_text(build, tmp_path):
    def packed(ptx):
        (tmp_path / "k.ptx").write_text(ptx)
        image = f"--image3=kind=ptx,sm=75,file={tmp_path / 'k.ptx'}"
        subprocess.run(
            ["fatbinary", "--64", f"--create={tmp_path / 'k.fatbin'}", image], check=True
        )
        return Compiled((tmp_path / "k.fatbin").read_bytes())

    ptx = build.ptx("changes.cu").read_text()
    assert same_code(packed(ptx), moved := packed(ptx.replace(".loc\t1 ", ".loc\t1 9")))
    assert moved != packed(ptx)
    assert not same_code(packed(ptx), packed(ptx.replace("mul.f32", "add.f32")))


def test_the_harness_builds_the_same_module_after_a_comment(tmp_path):
    modules = []
    for folder, comment in ((tmp_path / "000", ""), (tmp_path / "001", "// A comment\n")):
        shutil.copytree(ROOT / "kernels/stencil", folder)
        (folder / "kernel.cuh").write_text(comment + (folder / "kernel.cuh").read_text())
        command = ["sh", ROOT / "harness/build.sh", "module", "bench.cu", "90a", "module.so"]
        subprocess.run(command, cwd=folder, check=True)
        modules.append(Compiled((folder / "module.so").read_bytes()))
    assert modules[0] != modules[1]
    assert same_code(*modules)
