import torch


class Model(torch.nn.Module):
    def forward(self, x, mask):
        return x[mask]


example = (torch.tensor([1.0, 2.0]), torch.tensor([True, False]))
program = torch.export.export(Model(), example)
