import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.add(x, y, alpha=2)


example = (torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0]))
program = torch.export.export(Model(), example)
