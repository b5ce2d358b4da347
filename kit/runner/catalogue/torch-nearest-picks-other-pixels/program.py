import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.interpolate(x, size=(1, 2), mode="nearest")


example = (torch.arange(5.0).reshape(1, 1, 1, 5),)
program = torch.export.export(Model(), example)
