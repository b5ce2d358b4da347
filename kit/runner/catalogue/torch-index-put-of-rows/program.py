import torch


class Model(torch.nn.Module):
    def forward(self, x, rows, values):
        return x.index_put([rows], values)


example = (torch.arange(6.0).reshape(3, 2), torch.tensor([1]), torch.ones(1, 2))
program = torch.export.export(Model(), example)
