import torch
from cube import cube

for n in (1 << 23, 1 << 25):
    x = torch.randn(n, device="cuda")
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    cube(x)
    begin.record()
    for _ in range(100):
        cube(x)
    end.record()
    end.synchronize()
    print(f"{n} elements: {begin.elapsed_time(end) * 10:,.2f} us")
