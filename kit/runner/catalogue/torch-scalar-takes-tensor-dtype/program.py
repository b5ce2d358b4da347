import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 0.5


example = (torch.tensor([1, 2, 3]),)
program = torch.export.export(Model(), example)
