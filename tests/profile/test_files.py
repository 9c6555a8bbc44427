"""Saved profiles: reports, ncu's pages in any locale, and rocprofv3's files."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from autocuda.core.errors import Refusal
from autocuda.core.numbers import number
from autocuda.profile.capture import ProfiledKernel
from autocuda.profile.files import MOST_CSV_BYTES, read_profiles, read_saved
from autocuda.profile.page import show_profile
from autocuda.profile.rocprof_csv import read_rocprof_csv
from autocuda.profile.summary import summarise
from support import FORMATS, Project, needs_shared

RECORDED = Path(__file__).with_name("recorded")
DETAILS = (RECORDED / "details.csv").read_text()


@pytest.fixture
def saved(tmp_path):
    def save(text, name="saved.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1.491.586", ",", 1491586),
        ("1.491.586", None, 1491586),
        ("1,42", ",", 1.42),
        ("9,495.42", ".", 9495.42),
        ("9.495,42", ",", 9495.42),
        ("13,485", None, 13485),
        ("13.485", ",", 13485),
        ("13.485", ".", 13.485),
        ("1\u202f491,5", ",", 1491.5),
        ("49\u202f655,670", None, 49655.67),
        ("14,91,586", ".", 1491586),
        ("64 (32; 32)", ".", 64),
        ("1.92e-01", ".", 0.192),
        *((text, ".", None) for text in ("n/a", "", "nan", "inf", "-3", "1e99", "1.2.3", "²")),
    ],
)
def test_a_number(text, mark, value):
    assert number(text, mark) == value


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("void ns::a<float, (int)2>(T1 *, void (*)(int))", "a"),
        ("<unnamed>::scale(float *)", "scale"),
        ("enable_if<!T7, void>::type kernel<int, A<(3 > 2)>>(T13)", "kernel"),
        ("copy(float*) [clone .kd]", "copy"),
    ],
)
def test_a_kernels_bare_name(name, function):
    assert ProfiledKernel(name).function == function


def test_the_details_page_agrees_with_the_raw_one_in_any_locale_and_encoding(saved):
    raw = summarise(read_saved(RECORDED / "raw.csv"), "transpose")
    rows, german = list(csv.reader(DETAILS.splitlines())), io.StringIO()
    for row in rows[1:]:
        if re.fullmatch(r"[\d.]+", row[14]):
            printed = f"{float(row[14]):,.2f}".removesuffix(".00")
            row[14] = printed.translate(str.maketrans(".,", ",."))
    csv.writer(german, delimiter=";").writerows(rows)
    preamble = '==PROF== Connected to process 1\nthe program said "Kernel Name\n'
    for file in (
        saved(preamble + DETAILS + "==PROF== Disconnected\n", "plain"),
        saved(german.getvalue(), "german", "utf-16"),
    ):
        profile = summarise(read_saved(file))
        assert profile["class"] == "bank-conflicts"
        for key in ("seconds", "dram", "dram_rate", "l1", "conflict_time", "shared_bytes"):
            assert profile["counters"][key] == pytest.approx(raw["counters"][key], rel=0.01)


def test_a_source_page_gives_its_lines_to_the_file_beside_it():
    for order in (["details.csv", "source.csv"], ["source.csv", "details.csv"]):
        [(path, capture)] = read_profiles([RECORDED / name for name in order])
        page = show_profile({"file": path.name, **summarise(capture)})
        assert page.startswith("details.csv\n")
        assert re.search(r"41%  kernel.cuh:9 .*\[100% of the conflicts\]", page)
    alone = summarise(read_saved(RECORDED / "source.csv"))
    assert (alone["class"], alone["lines"][0]["line"]) == ("unknown", 7)
    assert "--set full" in alone["collect"]


def test_inlined_instructions_count_once_and_source_stays_text(saved):
    header = '"Line No","Source","Address","Source","Warp Stall Sampling (All Samples)"'
    text = f""""File Path","/usr/local/cuda/include/cuda_fp16.hpp"
"Function Name","k()"
{header}
"3","return add(a, b);","-","-","30"
"","","0x10","HADD2","30"
"File Path","/p/k.cu"
"Function Name","k()"
{header}
"8","asm("a","b" : "r"(x)); \x1b]0;title\x07\r","-","-","30"
"","","0x10","HADD2","30"
"","","0x10","HADD2","30"
"20","helper();","-","-","40"
"","","0x10","HADD2","30"
"","","0x20","EXIT","10"
"""
    profile = summarise(read_saved(saved(text)))
    assert [(line["line"], line["share"]) for line in profile["lines"]] == [(8, 0.75), (20, 0.25)]
    page = show_profile({"file": "f", **profile})
    assert 'asm("a","b" : "r"(x));' in page
    assert "\x1b" not in page


def test_reports_are_imported_and_compared_with_no_gpu_or_repository(tools, saved, tmp_path):
    for file, name in ("old", "transpose"), ("new", "scale"):
        saved("NVR\0" + json.dumps({"names": [name], "full": True, "folder": "/p"}), file)
    here = Project(tmp_path)
    both = here.run("profile", "old", "new")
    assert (both["before"]["class"], both["class"]) == ("bank-conflicts", "bandwidth")
    assert both["before"]["lines"][0]["file"] == "/p/kernel.cuh"
    assert both["changes"]["dram"] == pytest.approx({"before": 46, "after": 89}, abs=1)
    page = show_profile(both)
    assert re.search(r"one launch +340.9 us +172.8 us +1.97x", page)
    assert len(page.splitlines()) <= 50
    saved("NVR\0cut", "old")
    assert "not an Nsight Compute profiler report" in here.refusal("profile", "old")
    assert "takes only --kernel" in here.refusal("profile", "new", "--trial", "1")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it is no profile"),
        ("a,b\n1,2\n", "it is no profile"),
        (DETAILS[: DETAILS.index("\n") + 1], "lists no launch"),
        (DETAILS[: DETAILS.index("340.") + 2], "cut short"),
        (DETAILS.replace("340.", "340,"), "mixes decimal points"),
        (DETAILS + "\n" * 300_000, "over 300,000 lines"),
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n", "Run as root"),
        ('"Line No","Source"\n"1","int x;"\n', "--print-source cuda,sass"),
        ("Name,Calls,TotalDurationNs\nhipMalloc,1,5\n__hipRegisterFunction,2,9\n", "no kernel"),
        ("Name,Calls,TotalDurationNs\nk,1,soon\n", "no number"),
    ],
    ids=lambda text: text[-24:].strip(),
)
def test_what_is_no_profile_is_refused(saved, text, reason):
    with pytest.raises(Refusal, match=reason):
        read_saved(saved(text))


def test_so_is_what_is_too_large_or_missing_or_needs_ncu(saved, tmp_path, monkeypatch):
    with saved(DETAILS).open("a") as file:
        file.truncate(MOST_CSV_BYTES + 1)
    monkeypatch.setenv("PATH", str(tmp_path))
    for path, reason in [
        (tmp_path / "saved.csv", "over 64 MiB"),
        (Path("/dev/zero"), "over 64 MiB"),
        (tmp_path / "absent", "No such file"),
        (tmp_path, "none of rocprofv3's"),
        (saved("NVR\0", "report"), "`ncu` is not on PATH"),
    ]:
        with pytest.raises(Refusal, match=reason):
            read_saved(path)
    with pytest.raises(Refusal, match="There are: transpose"):
        summarise(read_saved(RECORDED / "details.csv"), "nothing(")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ({"VALUBusy": 10, "MemUnitBusy": 92}, "bandwidth"),
        ({"VALUBusy": 90, "VALUUtilization": 20}, "divergence"),
        ({"MfmaUtil": 75}, "pipe"),
        ({"LDSBankConflict": 45}, "bank-conflicts"),
        ({"VALUBusy": 9, "MemUnitBusy": 9, "OccupancyPercent": 5}, "occupancy"),
        ({"VALUBusy": 0, "MemUnitBusy": 0, "OccupancyPercent": 0}, "unknown"),  # not supported
        ({"SQ_WAVES": 4096}, "unknown"),
    ],
)
def test_the_passes_of_a_counter_collection_are_joined(saved, tmp_path, values, kind):
    """The rows are made up, under rocprofv3's column names."""
    header = "Dispatch_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value"
    for name, value in values.items():
        row = (
            f'1,65536,"k(float*, int)",256,{name},{value:e},8819330200000000001,8819330200000100002'
        )
        saved(
            f"{header},Start_Timestamp,End_Timestamp\n{row}\n", f"{name}/1_counter_collection.csv"
        )
    profile = summarise(read_saved(tmp_path))
    assert profile["class"] == kind
    assert (profile["counters"]["seconds"], profile["counters"]["blocks"]) == (100001e-9, 256)


@needs_shared
@pytest.mark.parametrize(
    ("file", "kernel", "kind", "seconds"),
    [
        ("ncu/details_thousands_rules.csv", "cublasGemv", "occupancy", 6.75e-6),
        ("ncu/details_prof_preamble_na.csv", "scudnn_128x64", "pipe", 0),
        ("rocprofv3/kernel_stats_jacobi.csv", "JacobiIteration", "unknown", 545275.48e-9),
        ("rocprofv3/kernel_stats_openmp.csv", "norm_l26", "unknown", 87907.575e-9),
        ("rocprofv3/kernel_trace_old.csv", "addition_kernel", "unknown", 130.5e-6),
        ("rocprofv3/kernel_trace_new.csv", "addition_kernel", "unknown", 11.4e-6),
    ],
)
def test_files_that_others_saved(file, kernel, kind, seconds):
    profile = summarise(read_saved(FORMATS / file))
    assert kernel in profile["kernel"]
    assert profile["class"] == kind
    assert profile["counters"].get("seconds", 0) == pytest.approx(seconds, rel=1e-3)
    assert profile["collect"].startswith(profile["tool"])


@needs_shared
def test_statistics_of_hip_calls_are_not_kernels():
    with pytest.raises(Refusal, match="and no kernel"):
        read_saved(FORMATS / "rocprofv3/hip_api_stats_NOT_kernels.csv")


def test_rocprofv3_gives_a_threads_registers_in_two_columns():
    text = (
        "Kernel_Name,Start_Timestamp,End_Timestamp,VGPR_Count,Accum_VGPR_Count\ngemm,0,9,64,128\n"
    )
    assert read_rocprof_csv(text).kernels[0].counters["registers"] == 192
