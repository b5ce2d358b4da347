import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.interpolate(x, scale_factor=2.0, mode="nearest")


example = (torch.arange(48.0).reshape(2, 3, 2, 2, 2),)
program = torch.export.export(Model(), example)
