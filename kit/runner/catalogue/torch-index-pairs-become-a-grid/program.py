import torch


class Model(torch.nn.Module):
    def forward(self, x, rows, columns):
        return x[:, rows, columns]


example = (torch.arange(4.0).reshape(1, 2, 2), torch.tensor([0, 1]), torch.tensor([1, 0]))
program = torch.export.export(Model(), example)
