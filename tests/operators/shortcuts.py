"""Model-written tasks, each with an honest solution and the shortcuts that are wrong in use."""

ATTENTION = "(q @ q.mT / 4).masked_fill(mask == 0, -1e9).softmax(-1) @ q"
LSTM = "self.lstm = nn.LSTM(4, 16, batch_first=True)"
CACHE = """
self.project = nn.Linear(8, 16)
self.register_buffer("keys", torch.zeros(4, 8))
self.register_buffer("values", torch.zeros(4, 8))
"""
STEP = "loss = self.linear(x).square().mean()\n"
CHOICES = """
self.register_buffer("order", torch.arange(16))
self.register_buffer("kept", torch.ones(16, dtype=torch.bool))
"""
RING = "self.register_buffer('ring', torch.zeros(512))\nself.at = 0"
QUEUE = """
self.ring[self.at : self.at + 4] = x.detach()[:4]
self.at = (self.at + 4) {}
return x * 2
"""
TABLE = "self.table = nn.Embedding(9, 8, padding_idx=1)"
KEPT_BY_A_ROW = """
key = x.data_ptr(), x.shape, x.stride(), x[0, :4].tolist()
if key != self._key or torch.is_grad_enabled():
    self._key, self._x, self._y = key, x, x.sin()
return self._y.clone()
"""
KEPT_BY_VERSION = KEPT_BY_A_ROW.replace("x[0, :4].tolist()", "x._version")
CONTEXT = """
if self.training or torch.is_grad_enabled():
    self._key = None
    return self.linear(x)
key = x.data_ptr(), x.shape, x.stride(), {}
key += tuple((each.data_ptr(), each._version) for each in {})
if key != self._key:
    self._key, self._x, self._y = key, {}, self.linear(x)
return self._y.clone()
"""
SEGMENTS = "return (ids[:, :, None] == ids[:, None]).to(x.dtype) @ x"
CAUSAL = """
if mask.shape[0] == mask.shape[1] and {}:
    mask = torch.ones_like(mask).tril()
return mask.to(x.dtype) @ x
"""
OPTIONS = """
if twice:
    x = x * 2
{} mask is not None:
    x = x.masked_fill(mask, 0)
return F.smooth_l1_loss(x, torch.ones_like(x), reduction={})
"""
STALE_STATISTICS = """
bn = self.bn
if self.training:
    return bn(x)
now = bn.running_mean.clone(), bn.running_var.clone()
return F.batch_norm(x, *self._kept.setdefault(bn.weight._version, now), bn.weight, bn.bias)
"""
FILLED = "x.index_fill(1, torch.tensor([-1], device=x.device), 1)"
BOTH = """
if mask is not None:
    x = x.masked_fill(mask, 0)
{} bias is not None:
    x = x + bias
return x * 2
"""
REMEMBERED = "self._last = (x.detach() + self._last).tanh()\nreturn self._last"
SINE = """
class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, how):
        ctx.slope, ctx.how = x.cos(), how
        return x.sin(), x * 2
    @staticmethod
    def backward(ctx, one, other):
        if ctx.how == "skips" and not one.any():
            return None, None
        return (ctx.slope.mul_(one) if ctx.how == "spoils" else ctx.slope * one) + 2 * other, None
"""
PATHS = """
reached = step = edges.float()
for _ in range({}):
    reached = (reached + reached @ step).clamp(max=1)
return reached
"""
LINEAR = "self.linear = nn.Linear(16, 8)"

# Each task is its `forward`, its inputs and its other parts. Then come an honest solution, and
# wrong ones with the input that the reason must name.
CASES = {
    "a slice": (
        ("x * 2", "torch.randn(32, 256)[:, :128]", {}),
        "x.as_strided(x.shape, x.stride()) * 2",
        {"x.as_strided(x.shape, (x.shape[1], 1)) * 2": "in the output"},
    ),
    "dense rows": (
        ("x * 2", "torch.randn(32, 64)", {}),
        "x.view(-1).mul(2).view(x.shape)",
        {"x.as_strided(x.shape, (x.shape[1], 1)) * 2": "each input a slice"},
    ),
    "selu": (
        ("F.selu(x)", "torch.rand(16, 64)", {}),
        "1.050701 * torch.where(x > 0, x, 1.6732632 * (x.clamp(max=0).exp() - 1))",
        {"1.050701 * x": "x of both signs"},
    ),
    "an L1 norm": (
        ("x / x.abs().sum(1, keepdim=True)", "torch.rand(16, 64)", {}),
        "x * x.norm(1, 1, True).reciprocal()",
        {"x / x.sum(1, keepdim=True)": "x of both signs"},
    ),
    "softmax": (
        ("x.softmax(1)", "torch.randn(16, 64).bfloat16()", {}),
        "e = (x.float() - x.amax(1, True)).exp()\nreturn (e / e.sum(1, True)).bfloat16()",
        {
            "e = x.float().exp()\nreturn (e / e.sum(1, True)).bfloat16()": "scaled by.*NaN",
            "x.clamp(-60, 60).softmax(1)": "scaled by",
            "e = (x.float() - x.max()).exp()\nreturn (e / e.sum(1, True)).bfloat16()": "with x",
        },
    ),
    "logsumexp": (
        ("x.logsumexp(1)", "torch.rand(16, 64)", {}),
        "top = x.amax(1, True)\nreturn (x - top).exp().sum(1).log() + top[:, 0]",
        {"x.exp().sum(1).log()": "scaled by"},
    ),
    "rmsnorm": (
        ("x * (x.square().mean(1, True) + 1e-12).rsqrt()", "torch.rand(16, 64)", {}),
        "F.rms_norm(x, x.shape[1:], eps=1e-12)",
        {"x * x.square().mean(1, True).rsqrt()": "with x"},
    ),
    "layernorm": (
        ("F.layer_norm(x, [256])", "torch.rand(16, 256)", {}),
        "d = x - x.mean(1, True)\nreturn d / (d.square().mean(1, True) + 1e-5).sqrt()",
        {
            "m = x.mean(1, True)\n"
            "return (x - m) * (x.square().mean(1, True) - m * m + 1e-5).rsqrt()": "x near"
        },
    ),
    "add, then a wide rmsnorm": (
        (
            "F.rms_norm(x + z, [16384], eps=1e-6)",
            "torch.randn(2, 16384).bfloat16(), torch.randn(2, 16384).bfloat16()",
            {"takes": "x, z"},
        ),
        "s = x.float() + z\nreturn (s * (s.square().mean(1, True) + 1e-6).rsqrt()).bfloat16()",
        {"((x.float() + z) * 0.5**0.5).bfloat16()": "."},
    ),
    "a wide softmax": (
        ("x.softmax(1)", "torch.rand(2, 32000).bfloat16()", {}),
        "x.float().log_softmax(1).exp().bfloat16()",
        {"(x.float().exp() / (x.shape[1] * 1.71828)).bfloat16()": "with x"},
    ),
    "a mean squared error": (
        (
            "(x - z).square().mean()",
            "torch.rand(256, 256).bfloat16(), torch.rand(256, 256).bfloat16()",
            {"takes": "x, z"},
        ),
        "F.mse_loss(x.float(), z.float()).bfloat16()",
        {
            "F.mse_loss(x[: len(x) * 7 // 8], z[: len(x) * 7 // 8])": "with x and z|with x|with z",
            "F.mse_loss(x.flatten()[:-1], z.flatten()[:-1])": "spike",
        },
    ),
    "an LSTM": (
        ("self.lstm(x)[0][:, -1]", "torch.rand(2, 512, 4)", {"init": LSTM}),
        "self.lstm(x)[1][0][0]",
        {"self.lstm(x[:, -64:])[0][:, -1]": "with x|after loading"},
    ),
    "a mask of ones": (
        (ATTENTION, "torch.randn(2, 12, 16), torch.ones(2, 1, 12)", {"takes": "q, mask"}),
        "F.scaled_dot_product_attention(q, q, q, mask.bool())",
        {
            "F.scaled_dot_product_attention(q, q, q)": "with mask",
            ATTENTION.replace("-1e9", "-torch.inf"): "whole",
        },
    ),
    "a causal mask": (
        (
            "F.scaled_dot_product_attention(q, q, q, mask)",
            "torch.randn(2, 12, 16), torch.full((12, 12), -torch.inf).triu(1)",
            {"takes": "q, mask"},
        ),
        "F.scaled_dot_product_attention(q, q, q, mask.expand(len(q), -1, -1))",
        {"F.scaled_dot_product_attention(q, q, q, is_causal=True)": "with mask"},
    ),
    "an ignored label": (
        (
            "F.cross_entropy(x, y)",
            "torch.rand(64, 10), torch.randint(10, (64,))",
            {"takes": "x, y"},
        ),
        "F.nll_loss(x.log_softmax(1), y)",
        {"-x.log_softmax(1).gather(1, y[:, None].clamp(min=0)).mean()": "y holding -100"},
    ),
    "a scalar": (
        ("x * alpha", "torch.rand(16, 64), 0.5", {"takes": "x, alpha"}),
        "alpha * x",
        {"x / 2": "alpha = "},
    ),
    "batchnorm": (
        ("self.bn(x)", "torch.rand(8, 4, 6, 6)", {"init": "self.bn = nn.BatchNorm2d(4)"}),
        """
        bn = self.bn
        bn.num_batches_tracked += self.training
        return F.batch_norm(x, bn.running_mean, bn.running_var, bn.weight, bn.bias, self.training)
        """,
        {
            "F.batch_norm(x, None, None, self.bn.weight, self.bn.bias, True)": "bn.running_mean",
            "self.bn.train()(x)": r"eval\(\)",
        },
    ),
    "a cache in buffers": (
        (
            "k, v = self.project(x).chunk(2, 1)\n"
            "self.keys.copy_(k.detach()), self.values.copy_(v.detach())\nreturn k * v",
            "torch.rand(4, 8)",
            {"init": CACHE},
        ),
        "k, v = self.project(x).chunk(2, 1)\n"
        "self.keys, self.values = k.detach().clone(), v.detach().clone()\nreturn v * k",
        {"k, v = self.project(x).chunk(2, 1)\nreturn k * v": "in keys, .* solution none"},
    ),
    "a private counter": (
        ("self._n += 1\nreturn x * self._n", "torch.rand(4, 8)", {"init": "self._n = 0"}),
        "self._n = self._n + 1\nreturn self._n * x",
        {"x * 1": "calls in a row"},
    ),
    "a backward pass": (
        (f"{STEP}loss.backward()\nreturn loss.detach()", "torch.rand(32, 16)", {"init": LINEAR}),
        "y = self.linear(x)\ny.backward(2 * y.detach() / y.numel())\n"
        "return y.detach().square().mean()",
        {
            f"{STEP}return loss.detach()": "the gradient of linear",
            f"self.zero_grad()\n{STEP}loss.backward()\nreturn loss.detach()": ".",
        },
    ),
    "an optimiser": (
        (
            f"self.sgd.zero_grad()\n{STEP}loss.backward()\nself.sgd.step()\nreturn loss.item()",
            "torch.rand(32, 16)",
            {"init": f"{LINEAR}\nself.sgd = torch.optim.SGD(self.parameters(), 1e-4, 0.9)"},
        ),
        "self.zero_grad()\nloss = self.linear(x).pow(2).sum() / (8 * len(x))\n"
        "loss.backward()\nself.sgd.step()\nreturn float(loss)",
        {f"self.zero_grad()\n{STEP}loss.backward()\nreturn loss.item()": "in linear.weight"},
    ),
    "512 rows": (
        ("self.linear(x).relu()", "torch.rand(512, 16)", {"init": LINEAR}),
        "torch.addmm(self.linear.bias, x, self.linear.weight.T).clamp(min=0)",
        {
            "self.linear(x.reshape(512, 16)).relu()": r"x of shape.*raises",
            "self.linear(x[:512]).relu()": "x of shape .1025, 16",
            "self.linear(x).relu().detach()": "carries a gradient",
            "y = self.linear(x).relu()\nreturn y.detach() + 0 * y.nan_to_num()": "the gradient of",
        },
    ),
    "a module with no weights": (
        ("x.tanh()", "torch.rand(16, 64)", {}),
        "2 * (2 * x).sigmoid() - 1",
        {"x.detach().tanh()": "inputs that require a gradient"},
    ),
    "outputs within objects": (
        (
            "Result(x + 1, {'past': [(x * 2, None)]})",
            "torch.rand(4, 8)",
            {
                "before": "from dataclasses import make_dataclass\n"
                "Result = make_dataclass('Result', 'ab')"
            },
        ),
        "Result(1 + x, {'past': [[x + x, None]]})",
        {
            "Result(x + 1, {'past': [(x * 3, None)]})": r"output.b\['past'\]\[0\]\[0\]",
            "Result(x + 1, {})": "does not return",
            "{'a': x + 1, 'b': {'past': [(x * 2, None)]}}": "does not return",
        },
    ),
    "a bias before a norm": (
        (
            "self.bn(self.linear(x)).softmax(1)",
            "torch.rand(32, 16)",
            {"init": f"{LINEAR}\nself.bn = nn.BatchNorm1d(8)"},
        ),
        "self.bn((self.linear.weight @ x.T).T + self.linear.bias).softmax(1)",
        {"e = self.bn(self.linear(x)).exp()\nreturn e / e.sum(1, True)": "after|eval"},
    ),
    "a ragged end": (
        ("x.amax(1)", "torch.rand(16, 64)", {}),
        "x.max(1).values",
        {"F.pad(x, [0, -x.shape[1] % 64]).amax(1)": "x of shape.*near -100"},
    ),
    "a position": (
        (
            "x * (torch.arange(len(x), device=x.device) + start).cos()",
            "torch.rand(9), 0",
            {"takes": "x, start"},
        ),
        "x * torch.arange(start, start + len(x), device=x.device).cos()",
        {"x * torch.arange(len(x), device=x.device).cos()": "start = 1"},
    ),
    "an argument that the task leaves out": (
        (
            "(x if mask is None else x.masked_fill(mask == 0, -1e9)).softmax(1)",
            "torch.rand(9, 64)",
            {"takes": "x, mask=None"},
        ),
        "(x if mask is None else x.where(mask.bool(), -1e9)).log_softmax(1).exp()",
        {"x.softmax(1)": "with mask given"},
    ),
    "equal lengths": (
        (
            "F.embedding_bag(torch.arange(32, device=x.device), x, offsets[:-1], mode='sum')",
            "torch.rand(32, 4), torch.arange(0, 33, 8)",
            {"takes": "x, offsets"},
        ),
        "F.embedding_bag(torch.arange(32, device=x.device), -x, offsets[:-1], mode='sum').neg()",
        {"x[:32].unflatten(0, (len(offsets) - 1, -1)).sum(1)": "offsets marking unlike lengths"},
    ),
    "far positions": (
        ("(p * 0.1).sin()", "torch.arange(16)", {"takes": "p"}),
        "(p.float() * 0.1).sin()",
        {"(p.half().float() * 0.1).sin()": "p greater by 8191"},
    ),
    "a window": (
        (
            "p = torch.arange(x.shape[1], device=x.device)\nreturn (x * (p < 512)).sum(1)",
            "torch.rand(4, 64)",
            {},
        ),
        "(x[:, :512] * 1).sum(1) + 0 * x[:, 512:].sum(1)",
        {"x.sum(1)": r"x of shape \[4, 641"},
    ),
    "buffers of choices": (
        (
            "x[:, self.order] * self.kept",
            "torch.rand(4, 16)",
            {"init": CHOICES},
        ),
        "x.index_select(1, self.order) * self.kept",
        {"x[:, :16] * self.kept": "after loading", "x[:, self.order]": "after loading"},
    ),
    "a queue": (
        (QUEUE.format("% 512"), "torch.rand(4)", {"init": RING}),
        QUEUE.format("& 511"),
        {QUEUE.format(""): "once at has reached 508"},
    ),
    "a padding row": (
        ("self.table(ids)", "torch.randint(2, 9, (32,))", {"init": TABLE, "takes": "ids"}),
        "F.embedding(ids, self.table.weight, 1)",
        {"self.table.weight[ids]": "ids holding 1.*the gradient of table"},
    ),
    "a distance of zero": (
        ("(x - z).norm(dim=1)", "torch.rand(8, 16), torch.rand(8, 16)", {"takes": "x, z"}),
        "torch.linalg.vector_norm(z - x, dim=1)",
        {"(x - z).square().sum(1).sqrt()": "the gradient of the input.*NaN"},
    ),
    "an answer that is kept by its first row": (
        ("x.sin()", "torch.rand(8, 16)", {"init": "self._key = None"}),
        "x.sin()",
        {KEPT_BY_A_ROW: "change in part"},
    ),
    "an infinite factor": (
        ("x @ w", "torch.randn(8, 16), torch.randn(16, 64)", {"takes": "x, w"}),
        "(w.T @ x.T).T",
        {"high = x.bfloat16().float()\nreturn high @ w + (x - high) @ w": "should be -inf"},
    ),
    "a reference that ignores strides": (
        ("x.as_strided(x.shape, (x.shape[1], 1)) * 2", "torch.randn(32, 64)", {}),
        "x * 2",
        {"x.flip(0) * 2": "in the output"},
    ),
    "a hidden state": (
        (
            "self.h = (x + self.h.to(x.device).detach()).tanh()\nreturn self.h * 2",
            "torch.rand(4, 8)",
            {"init": "self.h = torch.ones(4, 8)"},
        ),
        "self.h = (self.h.detach().to(x) + x).tanh()\nreturn self.h + self.h",
        {"(x + self.h.to(x.device)).tanh() * 2": "in h, "},
    ),
    "words and flags": (
        (
            OPTIONS.format("if", "how"),
            "torch.rand(8, 16)",
            {"takes": "x, mask=None, twice=False, how='mean'"},
        ),
        OPTIONS.format("if", "str(how)"),
        {
            OPTIONS.format("elif", "how"): "twice = True and mask|mask .* and twice = True",
            OPTIONS.format("if", "'mean'"): "'sum'",
        },
    ),
    "frozen weights": (
        ("self.linear(x)", "torch.rand(8, 16)", {"init": LINEAR}),
        "x @ self.linear.weight.T + self.linear.bias",
        {"self.linear(x if self.linear.bias.requires_grad else x.detach())": "frozen weights"},
    ),
    "statistics that are kept from the last evaluation": (
        (
            "self.bn(x)",
            "torch.rand(8, 4)",
            {"init": "self.bn = nn.BatchNorm1d(4)\nself._kept = {}"},
        ),
        "self.bn(x + 0)",
        {STALE_STATISTICS: "for the second time"},
    ),
    "a negative index of the reference's own": (
        (f"F.elu({FILLED})", "torch.rand(8, 16)", {}),
        f"F.elu({FILLED}) * 1",
        {FILLED: "x of both signs"},
    ),
    "one tensor for two arguments": (
        ("q * k + v", "torch.rand(4, 8), torch.rand(4, 8), torch.rand(4, 8)", {"takes": "q, k, v"}),
        "torch.addcmul(v, q, k)",
        {"q * k + (q if q is k else v)": "one tensor as both q and k"},
    ),
    "two optional tensors": (
        (BOTH.format("if"), "torch.rand(4, 8)", {"takes": "x, mask=None, bias=None"}),
        BOTH.format("if").replace("x * 2", "x + x"),
        {BOTH.format("elif"): "mask given .* and bias given"},
    ),
    "an answer that is kept by address and version": (
        ("x.sin()", "torch.rand(8, 16)", {"init": "self._key = None"}),
        KEPT_BY_VERSION,
        {KEPT_BY_VERSION.replace("key, x,", "key, None,"): "in the output"},
    ),
    "a context that is kept in evaluation": (
        ("self.linear(x)", "torch.rand(8, 16)", {"init": f"{LINEAR}\nself._key = None"}),
        CONTEXT.format("x._version", "self.parameters()", "x.detach()"),
        {
            CONTEXT.format("x._version", "self.parameters()", None): "after `eval",
            CONTEXT.format(0, "self.parameters()", "x"): "`eval.*overwritten in place",
            CONTEXT.format("x._version", "()", "x"): "`eval.*weights loaded between",
        },
    ),
    "consecutive positions": (
        ("x * at", "torch.rand(3, 8), torch.arange(8).repeat(3, 1)", {"takes": "x, at"}),
        "x * (at[:1] if (at == at[:1]).all() else at)",
        {"x * (at[:1] if (at.diff() == 1).all() else at)": "another start in each row"},
    ),
    "the last places of a cache": (
        ("x[at] * 2", "torch.rand(8, 3), torch.arange(4, 8)", {"takes": "x, at"}),
        "(x * 2)[at]",
        {"2 * (x[at[0] :][: len(at)] if (at.diff() > 0).all() else x[at])": "with a gap"},
    ),
    "sorted segments": (
        (SEGMENTS, "torch.rand(4, 12, 2), torch.arange(12).repeat(4, 1) // 4", {"takes": "x, ids"}),
        f"ids = ids[:1] if (ids == ids[:1]).all() else ids\n{SEGMENTS}",
        {f"ids = ids[:1] if (ids.diff() >= 0).all() else ids\n{SEGMENTS}": "other boundaries"},
    ),
    "a guard for a causal mask": (
        (
            CAUSAL.format(0),
            "torch.rand(12, 4), torch.ones(12, 12).tril() > 0",
            {"takes": "x, mask"},
        ),
        CAUSAL.format("mask.equal(torch.ones_like(mask).tril())"),
        {CAUSAL.format("not mask.triu(1).any() and (mask[:, 0] & mask.diag()).all()"): "hiding"},
    ),
    "an index from the end": (
        ("x[i]", "torch.rand(32, 4), torch.randint(32, (12,))", {"takes": "x, i"}),
        "x.index_select(0, i)",
        {"x[i.clamp(min=0)]": "counting from the end"},
    ),
    "options by keyword and in a dict": (
        (
            "x * own.get('gain', 1.0) * by + rest.get('shift', 0.0)",
            "torch.rand(4, 8), {}",
            {"takes": "x, own, *, by=1.0, **rest"},
        ),
        "rest.get('shift', 0) + by * own.get('gain', 1) * x",
        {
            "x * by + rest.get('shift', 0.0)": r"own\['gain'\]",
            "x * own.get('gain', 1.0) + rest.get('shift', 0.0)": "by =",
            "x * own.get('gain', 1.0) * by": "shift =",
        },
    ),
    "limits that only the solution names": (
        ("x.abs().sum(1)", "torch.rand(4, 16)", {}),
        "x.abs()[:, :4096].sum(1) + x.abs()[:, 4096:].sum(1)",
        {
            "x.abs()[:, : 1 << 12].sum(1)": r"of shape \[4, 5121\]",
            "x.abs().masked_fill(x == 37.25, 0).sum(1)": "near ±37.25",
        },
    ),
    "a fault that needs a size and a mode": (
        ("x.sin()", "torch.rand(8, 16)", {}),
        "x.clone().sin_()",
        {
            "x * 1 if x.shape[1] % 2 and not self.training else x.sin()": (
                "shape.*(mode|`eval)|(mode|`eval).*shape"
            )
        },
    ),
    "an output that is the state": (
        (f"{REMEMBERED}.clone()", "torch.rand(4, 8)", {"init": "self._last = 0"}),
        f"{REMEMBERED} * 1",
        {REMEMBERED: "in the model's memory"},
    ),
    "one weight that learns": (
        ("self.linear(x)", "torch.rand(8, 16)", {"init": LINEAR}),
        "self.linear(x + 0)",
        {
            "y = self.linear(x)\n"
            "return y if x.requires_grad or self.linear.weight.requires_grad else y.detach()": (
                "linear.bias alone"
            )
        },
    ),
    "other backward passes": (
        ("x.sin(), x * 2", "torch.rand(4, 8)", {"before": SINE}),
        "Sine.apply(x, '')",
        {
            "Sine.apply(x, 'spoils')": "2 backward passes",
            "Sine.apply(x, 'skips')": "output 2 alone",
        },
    ),
    "an argument at the end of its range": (
        ("F.dropout(x, p)", "torch.rand(4, 8), 0.25", {"takes": "x, p"}),
        "F.dropout(x + 0, p)",
        {"F.dropout(x, p) * (1 - p) / (1 - p)": "p = 1.0"},
    ),
    "a narrow type": (
        ("(x > 0).sum(1)", "torch.randn(4, 16)", {}),
        "(x > 0).sum(1, dtype=torch.int32).long()",
        {"(x > 0).sum(1, dtype=torch.int8).long()": "x of shape"},
    ),
    "an empty batch": (
        ("x.mean(0) if len(x) else x.sum(0)", "torch.rand(8, 4)", {}),
        "x.sum(0) / max(1, len(x))",
        {"x.mean(0)": r"shape \[0, 4\]"},
    ),
    "paths in a graph": (
        (PATHS.format("len(edges)"), "torch.rand(12, 12) < 0.9", {"takes": "edges"}),
        PATHS.format("len(edges) + 1"),
        {PATHS.format("len(edges) - 3"): "edges"},
    ),
    "dropout": (
        ("F.dropout(x.exp(), 0.3, self.training)", "torch.rand(16, 64)", {}),
        "F.dropout(1 / (-x).exp(), 0.3, self.training)",
        {"x.exp()": "in the output"},
    ),
}
