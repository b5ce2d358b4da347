import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.randn_like(x)


example = (torch.tensor(1.0),)
program = torch.export.export(Model(), example)
