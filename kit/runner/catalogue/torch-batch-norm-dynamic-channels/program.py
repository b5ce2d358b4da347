import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.batch_norm(x, None, None, training=True)


example = (torch.arange(6.0).reshape(3, 2),)
program = torch.export.export(Model(), example, dynamic_shapes=[{1: torch.export.Dim.AUTO}])
