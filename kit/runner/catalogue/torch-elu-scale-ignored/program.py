import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.selu(x)


example = (torch.tensor([-1.0, 1.0]),)
program = torch.export.export(Model(), example)
