import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x[-1]


example = (torch.tensor([1.5, 2.5, 3.5]),)
program = torch.export.export(Model(), example)
