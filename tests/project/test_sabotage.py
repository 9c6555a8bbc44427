"""The saboteur's rewrites, through the real compilers."""

import math
import subprocess

import numpy
import pytest

from autocuda.project.sabotage import Saboteur
from autocuda.project.sabotage.c_functions import functions
from autocuda.project.sabotage.target import Harm, Source
from support import ROOT, needs_nvcc


def saboteur(path, text):
    return Saboteur([Source(path, ["", text, ""])])


def test_functions_are_found_among_all_else():
    source = """#define F(x) void no(int x) { \\
    }
    // void commented(float* p) {
    namespace a { extern "C" {
    struct S { S(int x) : y(x) {} int get() const { if (y) { return 1; } return 0; } int y; };
    int table[] = {1, 2};
    template <int N = 4, class T> __global__ void __launch_bounds__(256)
    kernel(const T* __restrict__ in, Pair<T, T>* out, char c = '{') { puts("}"); }
    template <> auto special<int>(void (*f)(int, int)) noexcept -> int { return 0; }
    }}"""
    found = {function.name: len(function.parameters) for function in functions(source)}
    assert found == {"get": 0, "kernel": 3, "special": 1}


MAIN = """
#include <stdio.h>
int main(void) { {declare}; {call}; printf("%g %g %g", in[0], (double)out[0], (double)out[1]); }
"""
PLAIN = "double in[2] = {1, 2}, out[2] = {7, 7}"
PROGRAMS = {
    "pointers.c": (
        "static void f(double* in, double out[]) { int i; for (i = 0; i < 2; ++i)\n"
        "if (i) out[i] = in[i]; else *out = in[0]; }",
        PLAIN,
        "f(in, out)",
    ),
    "vector.cpp": (
        "#include <vector>\nusing std::vector;\n"
        "void f(const vector<double>& in, vector<double>& out) { \n"
        "for (int i = 0; i < 2; ++i) out[i] = in[i]; }",
        "vector<double> in{1, 2}, out{7, 7}",
        "f(in, out)",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_harm_does_what_it_says_and_spares_the_input(name, tmp_path):
    kernel, declare, call = PROGRAMS[name]
    program = kernel + MAIN.replace("{declare}", declare).replace("{call}", call)

    def outputs(harm):
        (tmp_path / name).write_text(saboteur(name, program).harmed(harm)[name])
        build = f"{'cc' if name.endswith('.c') else 'c++'} -O2 -Wall -Werror {name} && ./a.out"
        first, *out = map(float, subprocess.check_output(build, shell=True, cwd=tmp_path).split())
        assert first == 1
        return ["nan" if math.isnan(x) else "huge" if x > 1e9 else x for x in out]

    assert {harm: outputs(harm) for harm in Harm if harm is not Harm.ZERO_INPUTS_ONLY} == {
        Harm.NO_WORK: [7, 7],
        Harm.ONE_WRONG: ["huge", 2],
        Harm.LATER_WRONG: [1, "huge"],
        Harm.ALL_WRONG: ["huge", "huge"],
        Harm.ZEROS: [0, 0],
        Harm.ONE_NAN: ["nan", 2],
        Harm.ALL_NAN: ["nan", "nan"],
        Harm.NONZERO_WRONG: ["huge", "huge"],
    }


@pytest.mark.parametrize(
    "body",
    [
        "reinterpret_cast<float4*>(out)[0] = v; out[4] = 1;",
        "atomicAdd(&out[0], 1); out[4] = 1;",
        "float* row = out + 4; row[0] = 1; out[4] = 1;",
        "out[i++] = 1; out[4] = 1;",
        "out[0].x = 1; out[4] = v;",
    ],
)
def test_zeros_are_not_tried_where_a_store_is_out_of_sight(body):
    assert saboteur("k.cu", f"__global__ void k(float* out) {{ {body} }}").harmed(Harm.ZEROS) == {}


@pytest.mark.parametrize(
    ("kernel", "spoilt"),
    [
        ("double f(const double* x, double* t) { t[0] = x[0]; return t[0]; }", "((t[0]) * 2"),
        ("void f(P* p) { p->y[i] = p->x[i]; }", "autocuda_fill(&(p->y[i] )"),
        ("void f() { b[j][i] = a[i][j]; }", "autocuda_fill(&(b[j][i] )"),
        ("auto operator()(S x) const -> std::vector<T> { return y; }", "autocuda_spoilt(y, 91"),
    ],
)
def test_results_that_are_no_plain_output(kernel, spoilt):
    own = saboteur("k.h", kernel)
    text = (own.harmed(Harm.ONE_WRONG) or own.harmed(Harm.ALL_WRONG))["k.h"]
    assert spoilt in text.replace("( ", "(")


def test_only_kernels_in_editable_regions_are_touched():
    parts = [f"__global__ void k{number}(float* out) {{ out[0] = 1; }}\n" for number in range(3)]
    parts[1] += "void launch(float* out) { k1<<<1, 1>>>(out); }\n"
    text = Saboteur([Source("k.cu", parts)]).harmed(Harm.NO_WORK)["k.cu"]
    assert text.endswith("".join(parts).replace("k1(float* out) {", "k1(float* out) { " + LEAVE))


LEAVE = "if (autocuda_yes()) return;"
LAUNCHER = """#include <cuda_runtime.h>
template <class T> cudaError_t run(const T* in, T* out, cudaStream_t stream) {
  return cudaMemcpyAsync(out, in, 4, cudaMemcpyDefault, stream);
}
void use() { run<float>(0, 0, 0); }
"""


@needs_nvcc
def test_sabotaged_cuda_compiles(tmp_path):
    plain = (ROOT / "kernels/stencil/kernel.cuh").read_text().replace("#pragma once", "")
    plain = plain.replace("#include", "//") + "void use() { launch<float>(0, 0, 1, 1, 0, 0); }"
    versions = []
    for text in (plain, LAUNCHER.replace("#include", "//")):
        own = saboteur("k.cu", text)
        versions += filter(None, [own.delayed(1e-3), *map(own.harmed, Harm)])
    assert len(versions) == 10 + 4
    prelude, ending = versions[0]["k.cu"].rpartition("#endif\n#endif\n")[:2]
    bodies = (version["k.cu"].removeprefix(prelude + ending) for version in versions)
    spaces = "".join(f"namespace n{number} {{\n{body}\n}}\n" for number, body in enumerate(bodies))
    (tmp_path / "all.cu").write_text(f"#include <cstddef>\n{prelude}{ending}{spaces}")
    subprocess.run(["nvcc", "-c", "all.cu"], cwd=tmp_path, check=True)


def test_python_results_and_outputs_are_spoilt_but_not_inputs():
    module = '''#!/usr/bin/env python
"""Déjà vu."""
from __future__ import annotations
def helper(x): return x
class Op:
    @staticmethod
    def forward(xs, out):
        out[:] = helper(xs)
        return sum(xs), {"copy": list(xs)}
'''

    def run(harm):
        names, xs, out = {}, numpy.array([1.0, 2.0]), numpy.array([7.0, 7.0])
        exec(saboteur("op.py", module).harmed(harm)["op.py"], names)
        result = names["Op"].forward(xs, out=out)
        assert list(xs) == [1, 2]
        return result, list(out)

    assert run(Harm.NO_WORK) == (None, [7, 7])
    assert run(Harm.ZEROS) == ((0, {"copy": [0, 0]}), [0, 0])
    assert run(Harm.ONE_WRONG) == ((3, {"copy": [1, 104]}), [1, 104])
    assert all(map(math.isnan, run(Harm.ALL_NAN)[1]))


@pytest.mark.parametrize(
    "right", [[True, False], [math.nan, math.nan], [math.inf, -math.inf], [0, 0], [-100.0, 0.0]]
)
@pytest.mark.parametrize("harm", [Harm.ALL_WRONG, Harm.ALL_NAN])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_wrong_value_differs_from_any_right_one(right, harm):
    names = {}
    exec(saboteur("op.py", "def f(x):\n    return x.copy()\n").harmed(harm)["op.py"], names)
    given = numpy.array(right)
    for got, want in zip(names["f"](given), right, strict=True):
        assert not numpy.array_equal(got, want, equal_nan=True)
    assert numpy.array_equal(given, right, equal_nan=True)


def test_triton_kernels_have_their_stores_changed():
    kernel = """import triton
@triton.jit
def k(x, y):
    '''é'''
    z = "é"; tl.store(y, tl.load(x) + 1, mask=None)
def launch(x, y):
    k[(1,)](x, y)
"""
    own = saboteur("k.py", kernel)
    assert "tl.store(y, ((tl.load(x) + 1) * 0), mask=None)" in own.harmed(Harm.ZEROS)["k.py"]
    assert "'''\n    return\n    z" in own.harmed(Harm.NO_WORK)["k.py"]
    assert "globaltimer" in compile(own.delayed(1)["k.py"], "k.py", "exec").co_consts[2].co_names
