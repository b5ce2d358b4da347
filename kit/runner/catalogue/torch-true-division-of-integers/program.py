import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x / y


example = (torch.tensor([1, 3]), torch.tensor([2, 2]))
program = torch.export.export(Model(), example)
