"""Benches that are built on autocuda's harness, and so speak the paired protocol."""

import posixpath
import re
import shlex

from autocuda.project.discover import signs
from autocuda.project.discover.editable import editable_in, kernel_files
from autocuda.project.discover.proposal import Proposal, as_name, word
from autocuda.project.discover.reach import Reach
from autocuda.project.discover.tree import Tree, join
from autocuda.project.regions import Editable

BLANK = "FILL_IN_"  # opens each name that a scaffold leaves undefined
ADAPTER = "This file is protected"  # in a scaffold's kernel.cuh, which may gain kernels of its own


def paired_benches(tree: Tree) -> list[Proposal]:
    found = (paired_bench(tree, name) for name in sorted(tree.named("bench.cu")))
    return [proposal for proposal in found if proposal]


def paired_bench(tree: Tree, bench: str) -> Proposal | None:
    folder, text = posixpath.dirname(bench), tree[bench].text
    kernel, scripts = join(folder, "kernel.cuh"), tree.above(bench, "harness/build.sh")
    if not (folder and scripts and kernel in tree and '#include "harness/bench.cuh"' in text):
        return None
    opening = re.match(r"(?://.*\n)*", text)
    task = " ".join((opening[0] if opening else "").replace("//", " ").split())
    proposal = Proposal(as_name(posixpath.basename(folder)), [])
    reach, flags = Reach(tree, []), ""
    outside = [
        name
        for name in reach.closure([kernel])
        if not name.startswith((f"{folder}/", f"{posixpath.dirname(scripts[0])}/"))
    ]
    kernels, doubts = kernel_files(tree, reach, outside)
    adapts = ADAPTER in tree[kernel].text or (kernels and not signs.holds_kernel(tree[kernel]))
    if adapts:
        proposal.editable, proposal.doubts = editable_in(tree, kernels)
        proposal.doubts += doubts
        proposal.about = f"`{bench}` checks and times it, through `{kernel}`. {task}"
        flags = "".join(f" {shlex.quote(f'-I{each}')}" for each in reach.include_folders(outside))
    else:
        proposal.editable, proposal.owns_folder = [Editable(file=f"{folder}/*.cuh")], True
        proposal.about = f"`{kernel}`. {task}"
    for half, more in (("server", ""), ("module", flags)):
        proposal.paired[half] = f"sh {word(scripts[0])} {half} {word(bench)} {{arch}} {{out}}{more}"
    for name in (bench, kernel):
        if BLANK in tree[name].code:
            proposal.doubts.append(f"{name} does not compile until each {BLANK} name is replaced")
    return proposal
