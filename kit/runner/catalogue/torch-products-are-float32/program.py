import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x @ y


example = (torch.ones(2, 2).half(), torch.ones(2, 2).half())
program = torch.export.export(Model(), example)
