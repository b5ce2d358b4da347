import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.avg_pool2d(x, 2, divisor_override=1)


example = (torch.arange(4.0).reshape(1, 1, 2, 2),)
program = torch.export.export(Model(), example)
