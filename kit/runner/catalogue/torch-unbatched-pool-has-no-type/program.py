import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.adaptive_avg_pool1d(x, 2)


example = (torch.arange(8.0).reshape(2, 4),)
program = torch.export.export(Model(), example)
