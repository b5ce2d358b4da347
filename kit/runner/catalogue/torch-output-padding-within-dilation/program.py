import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x, weight):
        return functional.conv_transpose2d(x, weight, output_padding=1, dilation=2)


example = (torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2))
program = torch.export.export(Model(), example)
