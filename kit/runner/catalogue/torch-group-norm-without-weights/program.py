import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.group_norm(x, 1)


example = (torch.tensor([[1.0, 2.0]]),)
program = torch.export.export(Model(), example)
