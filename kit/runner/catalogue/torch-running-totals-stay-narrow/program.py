import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.cumsum(0)


example = (torch.tensor([100, 100], dtype=torch.int8),)
program = torch.export.export(Model(), example)
