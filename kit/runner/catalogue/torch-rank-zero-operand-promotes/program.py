import torch


class Model(torch.nn.Module):
    def forward(self, x, scale):
        return x * scale


example = (torch.tensor([1.0, 2.0]), torch.tensor(0.5, dtype=torch.float64))
program = torch.export.export(Model(), example)
