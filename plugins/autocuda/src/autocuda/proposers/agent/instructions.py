"""The fixed words of a brief: the rules, the steps of an iteration, and each kind's own aim."""

RULES = """\
You propose; autocuda's referee decides. `autocuda trial -m 'The idea'` builds, validates and times
your edit, then commits or reverts it. Never commit, build or time anything yourself. Call
`autocuda` alone on one line, with no redirect, pipe or variable, and wait until it ends.
`{layout}` describes the project. Editable: {editable}. All else is protected."""

ALONE = """\
You are iteration {number} of an unattended run. Nobody will answer a question. The next iteration
knows only what the ledger holds."""

ONE_OF_SEVERAL = """\
You are iteration {number}, as agent {agent} of {agents} who work at once. Nobody will answer a
question. Your files are in a worktree of your own, and a trial judges your edit against the
version that they held, its *parent*. The *head* is the best version, which others move too. If you
gain on another parent, the verdict is `advanced`, and the `next:` line after each verdict says what
follows. Before each edit, run `autocuda plan 'The idea'`. It shows what the others are trying, and
they will think of the obvious ideas too, so choose another if yours is taken."""

AS_A_SUBAGENT = """\
Your worktree is `{worktree}`. Edit the project only there, and write every command as
`autocuda -C {quoted} ...`. The last one is `brief {agent} --end 'One sentence'`."""

STEPS = """\
1. Read the layout, the editable files and the benchmark.
2. Write `plan.md` in `{scratch}`: what limits the state with the most to gain, your idea, and the
   gain that you predict. It is filed with your iteration when that ends.{tools}
3. Make one edit, right for every size, and run the trial. No state may be shown slower, so an edit
   can be faster overall and still be `regressed`. After a loss, your edit is gone from the files.
   `autocuda restore N` brings it back to mend, and `autocuda show N` prints it. To search
   constants, mark each with a comment such as `// tune: 2, 4, 8`, and run `autocuda tune`. To
   compare whole versions of a file, write them in that folder, and run
   `autocuda trial -m TEXT --each FILE...`.
4. After three to six trials, record what you learnt with `autocuda note 'TEXT'`, and end with one
   sentence. Never resubmit a loser in the hope of luck, and never work round a check."""

FOR_A_WHOLE = """
   `autocuda hotspots` ranks where the time goes, and `autocuda capture NAME` makes trials of one
   part quick."""
FOR_A_MODEL = " Read `autocuda guide models` first."
FOR_A_GPU = """
   `autocuda profile` names a kernel's limit, and `autocuda guide TOPIC` its remedies.
   `autocuda inspect advise --threads X,Y` reads the best version's faults from its binary. Put
   what you find in `profile.md` there. Once a loop of multiply-adds is tuned, `autocuda sass` may
   gain a little more."""

SUBAGENTS = """\
Subagents, which you may use: profiler, researcher, decomposer, converter, baseline, restart."""

_CONVERT = """\
{stall} gained nothing, so the Triton kernel is to become Gluon. Have the converter subagent do it,
or follow its steps. `autocuda trial --simplify --no-revert -m 'Convert to Gluon'` keeps a
conversion that is correct and no slower. Try nothing else until that is kept."""

# By the kind of brief. A kind with a `+` is for a brief that names a trial to go on from.
AIMS_ALONE = {
    "refine": "Refine the best version. Take the largest predicted gain that is untried.",
    "research": """\
Small changes have stopped paying: {stall} gained nothing. Before any edit, have the profiler say
what limits the kernel now, and the researcher how the fastest known versions lift that limit{web}.
Try what they find that the ledger lacks.""",
    "convert": _CONVERT,
    "draft": """\
{stall} gained nothing, so this design is spent. Have the restart subagent choose a different
approach, and write it as a draft. It has {left} to beat the best version, so aim first at a correct
one. Judge it with `autocuda trial --no-revert -m TEXT`, which leaves a loser in place. Note the
approach and its next step.""",
    "draft+": """\
The editable files hold the draft of a new approach, from trial {version}. Go on with it, even while
it is slower, and judge each step with `autocuda trial --no-revert -m TEXT`. It has {left}, this one
included, to beat the best version, or it is dropped. Note its next step.""",
}

_ON_A_LINE = """\
Judge each further step with a plain `autocuda trial`: a gain on its parent counts, even while the
line is slower than the head. Once it is faster, the referee puts it on the branch. Note the line's
next step."""

AIMS_TOGETHER = {
    "refine": "Refine the head. Take the largest predicted gain that nobody has tried yet.",
    "hotspot": """\
Speed up the hotspot `{focus}` in the head, and leave the others to other agents.
`autocuda hotspots` gives its source. Change few other lines, so that edits merge.""",
    "research": """\
Others take the obvious ideas, so look further. Before any edit, work out what limits the head, and
how the fastest known versions lift that limit{web}.
Try what you find that the ledger lacks.""",
    "convert": _CONVERT,
    "draft": f"""\
Write a different design, which could pass the head once it is refined: another algorithm or
another way to divide the work, and none that has been tried. Aim first at a correct one. Judge it
with `autocuda trial --no-revert -m 'The design'`, which makes even a slower one your parent.
{_ON_A_LINE}""",
    "continue+": f"""\
Your files hold trial {{version}}, the best so far of a rival design, at {{lead}} of the head.
Refine it, and bring over what has helped the head. {_ON_A_LINE}""",
    "continue": f"""\
Your files hold trial {{version}}, a new design that has yet to work. Mend it, and judge it with
`autocuda trial --no-revert -m 'The design'`. {_ON_A_LINE}""",
    "combine+": """\
Trial {version} has a gain that the head lacks. Against the last kept version before it, it has:
{figures}.
{files} Make one version that has the gains of both. Where each is better in other states, choose
between them by size or type. Judge that first, and then go on to refine the head.""",
}

FOCUS = "\nWork on `{focus}`, and leave the rest to other agents."

RESTORED = """\
If you were optimising, go on: one hypothesis, one edit, one trial. `autocuda status`, `log` and
`show N` have the rest. `autocuda note 'TEXT'` keeps a lesson. {ending}"""
SKILL_ENDING = (
    "Stop at the user's own limit, at the hardware's, or after ten ideas in a row with no gain. "
    "Then run `autocuda finish` and `autocuda report`, and leave the merging to the user."
)
