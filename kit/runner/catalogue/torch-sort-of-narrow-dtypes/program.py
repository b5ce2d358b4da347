import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sort().values


example = (torch.tensor([2, 1], dtype=torch.int16),)
program = torch.export.export(Model(), example)
