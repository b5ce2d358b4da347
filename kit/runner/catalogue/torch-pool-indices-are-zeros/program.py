import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.max_pool2d(x, 2, return_indices=True)


example = (torch.arange(4.0).reshape(1, 1, 2, 2),)
program = torch.export.export(Model(), example)
