import torch
from torch.nn import functional


class Model(torch.nn.Module):
    def forward(self, x, mean, variance):
        return functional.batch_norm(x, mean, variance, training=True)


example = (torch.ones(2, 1).half(), torch.zeros(1).half(), torch.ones(1).half())
program = torch.export.export(Model(), example)
