import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.dropout(x, 1.0, training=True)


example = (torch.tensor([1.0, 2.0]),)
program = torch.export.export(Model(), example)
