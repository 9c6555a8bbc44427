"""A solution that cannot be traced, under the user's own torch.compile."""

import copy
import gc
import importlib
import io
import json
import pickle
import warnings
import weakref
from collections import namedtuple
from dataclasses import dataclass

import pytest

from models.solutions import WORKLOADS, needs_transformers, solution

torch = pytest.importorskip("torch")

from autocuda.models.package import package_files  # noqa: E402
from autocuda.models.portable.dispatch import Dispatcher, OriginalCodeWarning  # noqa: E402
from autocuda.models.portable.domain import Domain, form_of, settings_of  # noqa: E402

Pair = namedtuple("Pair", "first second")
same = torch.testing.assert_close


@dataclass(frozen=True)
class Record:
    value: object


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = torch.nn.Linear(4, 4), 2.0

    def forward(self, x):
        return self.layer(x) * self.scale


def net(forward):
    return type("Net", (Net,), {"forward": forward})()


@pytest.fixture(autouse=True)
def strictly():
    torch.compiler.reset()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("error", OriginalCodeWarning)
        yield


def rows(count=3):
    return torch.randn(count, 4)


def applied(model, *calls, change=lambda twin: None, **declared):
    """Returns a copy of the original, and a list that grows whenever the solution runs."""
    original, ran = copy.deepcopy(model), []
    domain = Domain("cpu", settings_of(model), [], {"forward": {}}, learns=False, **declared)

    def apply(twin):
        change(twin)
        run = twin.forward
        twin.forward = torch.compiler.disable(lambda *a, **k: ran.append(1) or run(*a, **k))
        return twin

    dispatcher = Dispatcher(model, apply, domain)
    for args in calls or [(rows(2),), (rows(8),)]:
        named = model.forward.named(args, {})
        domain.learn("forward", form_of(named, len(args), domain.mode_of(model), "cpu"))
    dispatcher.use_operators(["forward"])
    return original, ran


def compiled(function, **options):
    return torch.compile(function, **{"backend": "aot_eager", "fullgraph": True} | options)


def operators_in(graphs):
    return [n.target for g in graphs for n in g.graph.nodes if "autocuda" in str(n.target)]


def test_only_the_solution_runs_and_opcheck_passes():
    def without_its_layer(twin):
        twin.forward = lambda x: torch.full((4, len(x)), 7.0).T  # with other strides

    model, graphs = Net(), []
    applied(model, change=without_its_layer)
    run = compiled(model, backend=lambda graph, _: graphs.append(graph) or graph)
    run(x := rows())
    with torch.profiler.profile() as profile:
        assert (run(x) == 7).all() and run(x).is_contiguous()
    assert not {"aten::linear", "aten::addmm"} & {each.name for each in profile.events()}
    operator = operators_in(graphs)[-1]
    assert torch.Tag.cudagraph_unsafe in operator.tags
    with pytest.warns(OriginalCodeWarning, match="own copy of a weight"):  # as opcheck makes one
        torch.library.opcheck(operator, ([x, *model.parameters()], []))


def test_opcheck_passes_with_the_solution_and_a_write_to_an_argument():
    model, graphs = net(lambda self, x: (x.relu_(), x.sum())), []
    del model.layer
    _, ran = applied(model)
    compiled(model, backend=lambda graph, _: graphs.append(graph) or graph)(rows())
    torch.library.opcheck(operators_in(graphs)[-1], ([], [], rows()))
    assert len(ran) > 2


def test_sizes_and_numbers_are_dynamic_within_what_was_validated():
    model = net(lambda self, x, count, gain: self.layer(x).repeat(count, 1) * gain)
    original, ran = applied(model, (rows(2), 2, 0.5), (rows(8), 5, 0.5))
    run = compiled(model, dynamic=True)
    run(rows(3), 2, 0.5)
    with torch.compiler.set_stance("fail_on_recompile"):
        same(run(x := rows(7), 5, 0.5), original(x, 5, 0.5))
    same(run(x := rows(9), 5, 0.5), original(x, 5, 0.5))
    assert len(ran) == 2


def test_nested_arguments_and_results():
    def forward(self, batch):
        y = self.layer(batch["x"][0])
        return {"pair": Pair(y, [y.T, None, 3]), "record": Record(batch["x"][0])}

    original, ran = applied(model := net(forward), (batch := {"x": [rows()]},))
    got, want = compiled(model)(batch), original(batch)
    same(got["pair"], want["pair"], check_stride=True)
    same(got["record"].value, want["record"].value)
    assert ran and (type(got["pair"]), type(got["record"])) == (Pair, Record)


@needs_transformers
def test_a_model_output_with_its_cache():
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 9, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))
    original, ran = applied(model.eval(), (tokens := torch.tensor([[1, 2, 3]]),))
    got, want = compiled(model)(tokens), original(tokens)
    assert ran and type(got) is type(want) and list(got) == list(want)
    same(got.logits, want.logits)
    same(*(original(tokens, past_key_values=each.past_key_values).logits for each in (got, want)))


def test_the_default_backend_with_writes_to_an_argument_and_to_buffers():
    model = net(lambda self, x: self.layer(x.relu_()))
    model.layer = torch.nn.BatchNorm1d(4)
    original, ran = applied(model)
    run = compiled(model, backend="inductor", mode="reduce-overhead")
    for x in (rows(), rows()):
        same(run(ours := x.clone()), original(x))
        same((ours, model.state_dict()), (x, original.state_dict()))
    assert len(ran) == 2


def test_each_call_draws_its_own_random_numbers():
    original, ran = applied(model := net(lambda self, x: x + torch.rand_like(x)))
    results, x = [], rows()
    for twice in (compiled(lambda: (model(x), model(x))), lambda: (original(x), original(x))):
        torch.manual_seed(0)
        results.append((twice(), torch.rand(1)))
    same(*results)
    assert len(ran) == 2


def test_the_modes_within_a_compiled_function_reach_the_solution():
    model, head = Net(), torch.nn.Linear(4, 1)
    with torch.autocast("cpu"):
        original, ran = applied(model)

    def loss(model, x):
        with torch.no_grad(), torch.autocast("cpu"):
            features = model(x)
        return head(features.float()).sum()

    with torch.enable_grad():
        got, want = compiled(loss)(model, x := rows()), loss(original, x)
        same(*(torch.autograd.grad(each, head.weight) for each in (got, want)))
    assert ran


def test_a_call_that_was_validated_only_in_inference_mode():
    model, x = Net(), rows()
    with torch.inference_mode():
        original, ran = applied(model)
        same(compiled(model)(x), original(x))
    assert not compiled(model)(x).is_inference() and len(ran) == 2


def folding(twin):
    weight = twin.layer.weight * twin.scale
    twin.forward = lambda x: x @ weight.T + twin.layer.bias * twin.scale


def test_folded_weights_follow_new_ones():
    _, ran = applied(model := Net(), change=folding, fixed_weights=True)
    run, x = compiled(model), rows()
    for assign in (False, False, True):
        model.load_state_dict((other := Net()).state_dict(), assign=assign)
        same(run(x), other(x))
    assert len(ran) == 3


def test_a_weight_that_the_same_graph_writes_to():
    def step(model, x):
        model.layer.weight.add_(1)
        return model(x)

    original, _ = applied(model := Net())
    with pytest.warns(OriginalCodeWarning, match="its own copy of a weight"):
        same(compiled(step)(model, x := rows()), step(original, x))


def test_two_models_a_change_of_mode_and_undo():
    models, x = [Net().eval(), Net().eval()], rows()
    originals, counts = zip(*map(applied, models), strict=True)
    run = compiled(lambda model: model(x))
    for model, original in [*zip(models, originals, strict=True)] * 2:
        same(run(model), original(x))
    same(compiled(lambda: models[0](models[1](x)))(), originals[0](originals[1](x)))
    for is_training in (True, False):
        same(run(model.train(is_training)), original(x))
    (held := model.forward).dispatcher.undo()
    same([run(model), held(x)], [original(x)] * 2)
    assert [len(each) for each in counts] == [3, 4]


def test_a_model_that_was_compiled_can_be_freed():
    applied(model := Net())
    compiled(model)(rows())
    weight, model = weakref.ref(model.layer.weight), None
    torch.compiler.reset()
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_and_a_pickle_have_the_original(strict):
    original, ran = applied(model := Net())
    compiled(model)(x := rows())
    program = torch.export.export(model, (x,), strict=strict)
    torch.export.save(program, io.BytesIO())
    same([program.module()(x), pickle.loads(pickle.dumps(model))(x)], [original(x)] * 2)
    assert len(ran) == 1 and not operators_in([program])


OUTSIDE = torch.ones(4)


@pytest.mark.parametrize(
    ("forward", "like", "call"),
    [
        (lambda self, x: x[x > 0].sum(), rows(), lambda model, x: model(x)),
        (lambda self, x: x + OUTSIDE, rows(), lambda model, x: model(x)),
        (lambda self, x: x.append(1) or -x[0], [rows()], lambda m, x: (m(y := [x]), len(y))),
        (lambda self, x: x[0].add_(1) + x[1], [rows()] * 2, lambda m, x: m([y := -x, y[:]])),
        (Net.forward, rows(), lambda model, x: torch.vmap(model)(x[None])),
    ],
    ids=["values", "global", "list", "views", "vmap"],
)
def test_the_original_is_compiled_where_no_operator_can_stand_for_it(forward, like, call):
    original, ran = applied(model := net(forward), (like,))
    same(compiled(call)(model, x := rows()), call(original, x))
    assert not ran


def test_gradients_come_from_the_original():
    with torch.enable_grad():
        original, ran = applied(model := Net())
        compiled(model)(x := rows()).sum().backward()
        original(x).sum().backward()
    same(model.layer.weight.grad, original.layer.weight.grad)
    assert not ran


IMAGES = (WORKLOADS / "images.py").read_text().replace("(2, 8)", "[2]")
UNTRACEABLE = """
for m in each(model, "Swish"):
    m.forward = lambda x: F.silu(x) if x.any() else x
"""
CACHING = """
class Swish(nn.Module):
    def forward(self, x, ones=__import__("functools").cache(torch.ones)):
        return x * x.sigmoid() * ones(1, device=x.device)
"""


def evidence_for(server, part):
    with torch.enable_grad():
        server.load(solution(part))
        server.ask("validate candidate")
        server.ask(f"evidence candidate {server.home / 'evidence'}")
    return json.loads((server.home / "evidence").read_text())


def test_two_exported_packages_in_one_graph(judged, tmp_path, monkeypatch):
    evidence = evidence_for(judged(IMAGES), UNTRACEABLE)
    assert (evidence["traces"], evidence["operators"]) == (False, ["forward"])
    evidence |= {"kept": [], "benchmark": "images", "notes": []}
    workload, models = importlib.import_module("models.workloads.images"), []
    monkeypatch.syspath_prepend(tmp_path)
    for number, name in enumerate(("first_package", "second_package"), 1):
        marked = f"model[-1].forward = lambda x: x[:, :10] * 0 + {number}\n"
        sources = {"solution.py": solution(UNTRACEABLE, marked).encode()}
        for path, data in package_files(name, sources, evidence, []).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(data)
        importlib.invalidate_caches()
        models.append((package := importlib.import_module(name)).apply(workload.build()))
    assert "`forward` is one operator" in (tmp_path / "README.md").read_text()
    both, example = compiled(lambda x: [m(**x) for m in models]), workload.examples()[0]
    assert [each.unique().tolist() for each in both(example)] == [[1], [2]]
    package.undo(models[1])
    same(both(example)[1], models[1](**example))


def test_export_rules_out_an_original_that_keeps_tensors_in_a_global(judged):
    server = judged(IMAGES + CACHING)
    assert not evidence_for(server, "model[0][2].forward = model[1][2].forward = F.silu")[
        "operators"
    ]
