import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, image, grid):
        return functional.grid_sample(image, grid, align_corners=True)


example = (torch.arange(4.0).reshape(1, 1, 2, 2), torch.zeros(1, 2, 3, 2))
program = torch.export.export(Model(), example)
