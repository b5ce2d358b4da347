import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x):
        return functional.adaptive_avg_pool2d(x, (x.shape[2], 1))


example = (torch.arange(6.0).reshape(1, 1, 3, 2),)
program = torch.export.export(Model(), example, dynamic_shapes=[{2: torch.export.Dim.AUTO}])
