import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.max_pool2d(x, 2, padding=1)


example = (torch.arange(16.0).reshape(1, 1, 4, 4),)
program = torch.export.export(Model(), example)
