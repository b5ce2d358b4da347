import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.interpolate(x, size=(1, 2), mode="bilinear", antialias=True)


example = (torch.tensor([[[[0.0, 0.0, 8.0, 0.0]]]]),)
program = torch.export.export(Model(), example)
